from sc_ray.cli.main import main

main()
