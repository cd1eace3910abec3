// Unicode's normal forms: NFC, NFD, NFKC and NFKD.
#ifndef ENGINE_TEXT_NORMAL_FORM_H_
#define ENGINE_TEXT_NORMAL_FORM_H_

#include "engine/text/aligned_text.h"

namespace inlay::text {

struct NormalForm {
  bool compatibility = false;  // The K.
  bool composed = false;       // The C.
};

// utf8proc's own would lose the origins, and takes quadratic time to order a
// long run of marks.
AlignedText ToNormalForm(Piece text, NormalForm form);

}  // namespace inlay::text

#endif  // ENGINE_TEXT_NORMAL_FORM_H_
