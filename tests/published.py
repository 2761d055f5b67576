"""Random weights under the names and shapes of the published UTMOS, NISQA and VoxLingua checkpoints."""

import numpy as np
import torch


def seeded(shapes):
    random, weights = np.random.RandomState(0), {}
    for name, shape in sorted(shapes.items()):
        noise = torch.tensor(random.uniform(-1, 1, shape), dtype=torch.float32)
        is_gain = name.endswith(("weight_g", "running_var")) or (len(shape) == 1 and name.endswith("weight"))
        weights[name] = (
            1 + noise / 4
            if is_gain
            else noise * 2 / np.sqrt(shape[-1] if len(shape) < 2 else noise[0].numel())
        )
    return weights


def layer(name, *shape):
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def batch_norm(name, width):
    return layer(name, width) | {f"{name}.running_{moment}": (width,) for moment in ("mean", "var")}


def lstm(name, inputs, width):
    shapes = {
        "weight_ih": (4 * width, inputs),
        "weight_hh": (4 * width, width),
        "bias_ih": (4 * width,),
        "bias_hh": (4 * width,),
    }
    return {f"{name}.{part}_l0{way}": shape for part, shape in shapes.items() for way in ("", "_reverse")}


def utmos():
    encoder = {
        f"feature_extractor.conv_layers.{n}.0.weight": (512, 512 if n else 1, kernel)
        for n, kernel in enumerate((10, 3, 3, 3, 3, 2, 2))
    }
    encoder |= layer("feature_extractor.conv_layers.0.2", 512) | layer("layer_norm", 512)
    encoder |= layer("post_extract_proj", 768, 512) | layer("encoder.layer_norm", 768) | {"mask_emb": (768,)}
    positions = {"bias": (768,), "weight_g": (1, 1, 128), "weight_v": (768, 48, 128)}
    encoder |= {f"encoder.pos_conv.0.{name}": shape for name, shape in positions.items()}
    for block in (f"encoder.layers.{n}" for n in range(12)):
        for part in ("q", "k", "v", "out"):
            encoder |= layer(f"{block}.self_attn.{part}_proj", 768, 768)
        encoder |= layer(f"{block}.fc1", 3072, 768) | layer(f"{block}.fc2", 768, 3072)
        encoder |= layer(f"{block}.self_attn_layer_norm", 768) | layer(f"{block}.final_layer_norm", 768)
    head = lstm("blstm", 1024, 512) | layer("projection.0", 2048, 1024) | layer("projection.2", 1, 2048)
    head |= {"domain_emb": (1, 128), "judge_emb": (1, 128)}
    return seeded({f"wav2vec2.{name}": shape for name, shape in encoder.items()} | head)


def nisqa():
    shapes = layer("cnn.model.fc_out", 20, 768) | layer("pool.model.linear", 1, 256)
    shapes |= lstm("time_dependency.model.lstm", 20, 128)
    for n, (inputs, width) in enumerate([(1, 16), (16, 32), (32, 64), (64, 64), (64, 64), (64, 64)], 1):
        shapes |= layer(f"cnn.model.conv{n}", width, inputs, 3, 3) | batch_norm(f"cnn.model.bn{n}", width)
    return {"model_state_dict": seeded(shapes)}


def voxlingua(width=64):
    """The embedding model, narrower than the published one, and a classifier of three languages."""

    def tdnn(name, outputs, inputs, kernel=1):
        return layer(f"{name}.conv.conv", outputs, inputs, kernel) | batch_norm(f"{name}.norm.norm", outputs)

    shapes = (
        tdnn("blocks.0", width, 60, 5) | tdnn("mfa", 3 * width, 3 * width) | tdnn("asp.tdnn", 128, 9 * width)
    )
    for block in ("blocks.1", "blocks.2", "blocks.3"):
        shapes |= tdnn(f"{block}.tdnn1", width, width) | tdnn(f"{block}.tdnn2", width, width)
        shapes |= layer(f"{block}.se_block.conv1.conv", 128, width, 1)
        shapes |= layer(f"{block}.se_block.conv2.conv", width, 128, 1)
        for branch in range(7):
            shapes |= tdnn(f"{block}.res2net_block.blocks.{branch}", width // 8, width // 8, 3)
    shapes |= layer("asp.conv.conv", 3 * width, 128, 1) | batch_norm("asp_bn.norm", 6 * width)
    shapes |= layer("fc.conv", 256, 6 * width, 1)
    head = batch_norm("norm.norm", 256) | layer("DNN.block_0.linear.w", 512, 256)
    head |= batch_norm("DNN.block_0.norm.norm", 512) | layer("out.w", 3, 512)
    return seeded(shapes), seeded(head)
