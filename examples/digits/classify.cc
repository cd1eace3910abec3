// Asks a server which digit a drawing shows, through the C++ client.
//
//   build/examples/classify [HOST:PORT]
#include <algorithm>
#include <chrono>
#include <iostream>
#include <string_view>
#include <vector>

#include "inlay/client.h"

int main(int argc, char** argv) {
  constexpr std::string_view kDrawing =
      "...##..."
      "..##...."
      "..#....."
      "..####.."
      "..##.##."
      "..#...#."
      "..##.##."
      "...###..";
  std::vector<float> pixels;
  for (const char c : kDrawing) pixels.push_back(c == '#' ? 16 : 0);

  const inlay::Client client(argc > 1 ? argv[1] : "127.0.0.1:8001");
  const auto outputs = client.Infer(
      "digits", {{"image", inlay::Tensor::Of<float>({1, 1, 8, 8}, pixels)}},
      {.timeout = std::chrono::seconds(10)});
  if (!outputs.ok()) {
    std::cerr << outputs.status() << '\n';
    return 1;
  }
  const auto probabilities = outputs->front().tensor.values<float>();
  const float* best = std::ranges::max_element(probabilities);
  std::cout << "It is a " << best - probabilities.begin()
            << ", with probability " << *best << ".\n";
}
