#include "server/text_api/choose_model.h"

#include <vector>

#include "absl/strings/str_join.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "server/model/text_model.h"

namespace inlay {
namespace {

absl::Status CheckTask(const Model& model, TextTask task) {
  if (task == TextTask::kGenerate) {
    if (model.text && model.text->generates) return absl::OkStatus();
    const bool has_reason = model.text && !model.text->tokenizer;
    return Invalid("it does not generate text; ",
                   has_reason ? model.text->problem.message()
                              : "to do so, serve a language model's folder");
  }
  if (model.classifies_images != (task == TextTask::kClassifyImage)) {
    return Invalid(model.classifies_images
                       ? "it classifies images; send a file to /predict"
                       : "it does not classify images; to do so, serve an "
                         "image classifier's Hugging Face folder");
  }
  if (model.classifies_images) return absl::OkStatus();
  if (!model.text) {
    return Invalid(
        "it takes tensors, and no text; to embed or score text, "
        "serve a Hugging Face folder");
  }
  const TextModel& text = *model.text;
  if (task == TextTask::kTokenize && text.tokenizer) return absl::OkStatus();
  INLAY_RETURN_IF_ERROR(text.problem);
  if (text.settings.scores == (task == TextTask::kEmbed)) {
    return Invalid(text.settings.scores ? "it gives scores, not embeddings"
                                        : "it gives embeddings, not scores");
  }
  if (task == TextTask::kRerank && text.width != 1)
    return Invalid("it has ", text.width, " labels, but a reranker has one");
  return absl::OkStatus();
}

absl::Status CheckFit(const Model& model, TextTask task) {
  const absl::Status fit = CheckTask(model, task);
  return fit.ok() ? fit : Annotate(fit, "model " + Quote(model.name));
}

}  // namespace

absl::StatusOr<ModelHandle> FindModel(Service& service, const std::string& name,
                                      const std::string& version) {
  const Repository& repository = service.repository();
  return repository.Find(
      repository.Lists(name) ? name : name.substr(name.rfind('/') + 1),
      version);
}

absl::StatusOr<ModelHandle> ChooseModel(Service& service,
                                        const std::string& name, TextTask task,
                                        const std::string& version) {
  if (!name.empty()) {
    INLAY_ASSIGN_OR_RETURN(const ModelHandle model,
                           FindModel(service, name, version));
    INLAY_RETURN_IF_ERROR(CheckFit(*model, task));
    return model;
  }
  const std::vector<ModelHandle> all = service.repository().Newest();
  std::vector<ModelHandle> fitting;
  std::vector<std::string> reasons;
  for (const ModelHandle& model : all) {
    const absl::Status fit = CheckFit(*model, task);
    if (fit.ok()) fitting.push_back(model);
    if (model->text || model->classifies_images || all.size() == 1)
      reasons.emplace_back(fit.message());
  }
  if (fitting.size() == 1) return fitting[0];
  if (fitting.empty()) {
    return Invalid("no model fits this route: ",
                   reasons.empty()
                       ? "it is for Hugging Face folders, and none is served"
                       : absl::StrJoin(reasons, "; "));
  }
  return Invalid(
      "several models fit this route, so give one before a path of TEI's, as "
      "in /models/NAME/predict, or as \"model\": ",
      absl::StrJoin(fitting, ", ",
                    [](std::string* text, const ModelHandle& model) {
                      text->append(Quote(model->name));
                    }));
}

}  // namespace inlay
