# ray up cluster/aws.yaml
# The nodes reach S3 through their instance profile, so give the workers one that may read and write your bucket.
cluster_name: sc-ray
max_workers: 21
idle_timeout_minutes: 10
provider:
  type: aws
  region: us-east-1
auth:
  ssh_user: ubuntu
docker:
  image: sc-ray:latest  # Push the image of the Dockerfile, and put its full name here.
  container_name: sc-ray
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config: {InstanceType: m7i.2xlarge}
  cpu:
    min_workers: 1
    max_workers: 20
    resources: {}
    node_config:
      InstanceType: m7i.2xlarge
      IamInstanceProfile: {Name: sc-ray}
  gpu:
    min_workers: 0
    max_workers: 1
    resources: {}
    node_config:
      InstanceType: p5.48xlarge
      IamInstanceProfile: {Name: sc-ray}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 500}}
