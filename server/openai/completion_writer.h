// Writes one request's completion, whole or as the chunks of a stream.
#ifndef SERVER_OPENAI_COMPLETION_WRITER_H_
#define SERVER_OPENAI_COMPLETION_WRITER_H_

#include <cstdint>
#include <map>
#include <string>

#include "server/text_api/generate_call.h"

namespace inlay::openai {

struct CompletionForm {
  bool is_chat = false;
  bool has_logprobs = false;
  bool streams = false;
  bool streams_usage = false;
};

class CompletionWriter {
 public:
  explicit CompletionWriter(CompletionForm form);

  // As GenerateQuery::write.
  std::string operator()(const Generated& generated);

 private:
  std::string WriteChoice(size_t index, const Generated::Choice& choice);

  CompletionForm form_;
  std::string head_;  // The members that every chunk has.
  // For each choice that has been written, its tokens' characters so far.
  std::map<size_t, int64_t> offsets_;
};

}  // namespace inlay::openai

#endif  // SERVER_OPENAI_COMPLETION_WRITER_H_
