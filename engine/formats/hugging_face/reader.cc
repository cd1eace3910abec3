#include "engine/formats/hugging_face/reader.h"

#include "engine/formats/hugging_face/architectures.h"
#include "engine/formats/hugging_face/generation.h"
#include "engine/formats/hugging_face/model_folder.h"
#include "engine/formats/hugging_face/text_output.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

absl::StatusOr<Graph> BuildGraph(const ModelFolder& folder, FolderFiles& files,
                                 MemoryBudget::Charge& charge, bool generates) {
  INLAY_ASSIGN_OR_RETURN(
      const Safetensors weights,
      Safetensors::Open(files, folder.safetensors_files, charge));
  const JsonValue config = folder.config.root();
  const Architecture& architecture = *ArchitectureOf(config);
  const Dim batch = {.name = "batch"};
  const int64_t labels = std::ssize(folder.text.labels);
  const TensorSpec logits = {kLogitsOutput, DataType::kFloat32,
                             std::vector<Dim>{batch, {labels}}};
  Graph graph;
  if (architecture.encode == nullptr) {
    LayerWriter layers(graph, &weights, architecture.prefix);
    if (folder.image) {
      graph.outputs.push_back(
          {logits, architecture.classify_image(layers, config, labels)});
    } else {
      architecture.decode(layers, config,
                          generates           ? DecoderUse::kGeneration
                          : folder.generation ? DecoderUse::kLogits
                                              : DecoderUse::kStates);
    }
    INLAY_RETURN_IF_ERROR(config.status());
    INLAY_RETURN_IF_ERROR(layers.status());
    return graph;
  }
  Encoder encoder(graph, weights, architecture.prefix, config,
                  architecture.keys);
  INLAY_RETURN_IF_ERROR(config.status());
  const ValueId states = architecture.encode(encoder);
  if (folder.has_classifier) {
    graph.outputs.push_back(
        {logits, architecture.classify(encoder, states, labels)});
  } else {
    graph.outputs.push_back(
        {{"last_hidden_state", DataType::kFloat32,
          std::vector<Dim>{batch, {.name = "tokens"}, {encoder.hidden()}}},
         states});
  }
  INLAY_RETURN_IF_ERROR(config.status());
  INLAY_RETURN_IF_ERROR(encoder.status());
  return graph;
}

}  // namespace

absl::StatusOr<Graph> ReadFolder(
    const std::string& path, const FolderOptions& options, MemoryBudget& memory,
    FileStamps& stamps,
    absl::FunctionRef<absl::StatusOr<Graph>(const std::string& path)>
        read_file) {
  FolderFiles files(path, stamps);
  INLAY_ASSIGN_OR_RETURN(const ModelFolder folder,
                         ReadModelFolder(files, options));
  MemoryBudget::Charge charge(memory, MemoryBudget::Use::kWeights);
  const bool generates = options.generates && folder.generation;
  absl::StatusOr<Graph> graph;
  if (folder.onnx_file.empty()) {
    graph = BuildGraph(folder, files, charge, generates);
  } else {
    INLAY_ASSIGN_OR_RETURN(const std::string file,
                           files.PathOf(folder.onnx_file));
    graph = read_file(file);
    if (!graph.ok()) return Annotate(graph.status(), folder.onnx_file);
    if (generates) INLAY_RETURN_IF_ERROR(UseKvCache(folder, *graph));
  }
  if (graph.ok() && generates)
    INLAY_RETURN_IF_ERROR(SetGeneratorOutputs(*graph));
  if (graph.ok() && options.adds_text_output && !folder.image)
    INLAY_RETURN_IF_ERROR(AddTextOutput(folder, files, charge, *graph));
  return graph;
}

}  // namespace inlay
