#include "inlay/engine.h"
#include "engine/session.h"
#include "engine/tensor/status.h"

namespace inlay {

const std::vector<TensorSpec>& Network::inputs() const {
  return session_->inputs();
}

const std::vector<TensorSpec>& Network::outputs() const {
  return session_->outputs();
}

absl::StatusOr<std::vector<NamedTensor>> Network::Run(
    absl::Span<const NamedTensor> inputs) const {
  INLAY_ASSIGN_OR_RETURN(std::vector<Tensor> tensors, session_->Run(inputs));
  std::vector<NamedTensor> named;
  for (size_t i = 0; i < tensors.size(); ++i)
    named.push_back({outputs()[i].name, std::move(tensors[i])});
  return named;
}

Engine::Engine(const EngineOptions& options)
    : runtime_(std::make_shared<Runtime>(
          RuntimeOptions{.threads = options.threads,
                         .memory_limit = options.memory_limit,
                         .cache_dir = options.cache_dir})) {}

absl::StatusOr<Network> Engine::Load(const std::string& path,
                                     const LoadOptions& options) const {
  INLAY_ASSIGN_OR_RETURN(std::unique_ptr<Session> session,
                         Session::Load(path, *runtime_, options.precision));
  // The deleter keeps the runtime alive for as long as the session.
  return Network(
      {session.release(),
       [runtime = runtime_](const Session* loaded) { delete loaded; }});
}

}  // namespace inlay
