"""Says what a photograph shows."""

import argparse

import numpy as np
import tritonclient.http as triton
from PIL import Image, ImageOps

# Of ImageNet's pixels, for each colour.
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo")
    parser.add_argument("--server", default="127.0.0.1:8000")
    args = parser.parse_args()

    upright = ImageOps.exif_transpose(Image.open(args.photo)).convert("RGB")
    pixels = np.asarray(ImageOps.fit(upright, (224, 224)), np.float32) / 255
    image = ((pixels - MEAN) / DEVIATION).transpose(2, 0, 1)[np.newaxis]

    tensor = triton.InferInput("image", image.shape, "FP32").set_data_from_numpy(image)
    best = triton.InferRequestedOutput("scores", class_count=3)
    with triton.InferenceServerClient(args.server) as client:
        result = client.infer("resnet50", [tensor], outputs=[best])
    for text in result.as_numpy("scores").ravel():
        score, _, label = text.decode().split(":", 2)
        print(f"{float(score):.2f}  {label}")


if __name__ == "__main__":
    main()
