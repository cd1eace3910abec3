// The operators, filters, tests, methods and functions that chat templates use.
// Any other fails, by name, when it is reached.
#ifndef ENGINE_JINJA_BUILTINS_H_
#define ENGINE_JINJA_BUILTINS_H_

#include "engine/jinja/value.h"

namespace inlay::jinja {

// Of those that evaluate both sides.
Value ApplyOperator(absl::string_view op, const Value& a, const Value& b,
                    Budget& budget);
// The arguments are its start, stop and step.
Value SliceOf(const Value& x, const Arguments& bounds);

Value ApplyFilter(absl::string_view name, const Value& x,
                  const Arguments& with);
bool ApplyTest(absl::string_view name, const Value& x, const Arguments& with);
Value CallMethod(absl::string_view name, const Value& x, const Arguments& with);

Dict GlobalFunctions();

}  // namespace inlay::jinja

#endif  // ENGINE_JINJA_BUILTINS_H_
