// Runs the demo in this process, with no server.
//
//   build/examples/embedded examples/digits/digits.onnx
#include <algorithm>
#include <iostream>
#include <vector>

#include "inlay/engine.h"

int main(int argc, char** argv) {
  const auto network = inlay::Engine().Load(argc > 1 ? argv[1] : "digits.onnx");
  if (!network.ok()) {
    std::cerr << network.status() << '\n';
    return 1;
  }
  std::vector<float> stroke(64);
  for (int row = 0; row < 8; ++row)
    stroke[row * 8 + 3] = stroke[row * 8 + 4] = 16;

  const auto outputs =
      network->Run({{"image", inlay::Tensor::Of<float>({1, 1, 8, 8}, stroke)}});
  if (!outputs.ok()) {
    std::cerr << outputs.status() << '\n';
    return 1;
  }
  const auto probabilities = outputs->front().tensor.values<float>();
  std::cout << "An upright stroke is a "
            << std::ranges::max_element(probabilities) - probabilities.begin()
            << ".\n";
}
