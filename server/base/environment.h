// The process's environment.
#ifndef SERVER_BASE_ENVIRONMENT_H_
#define SERVER_BASE_ENVIRONMENT_H_

#include <cstdlib>
#include <string>

namespace inlay {

// A variable that is empty counts as unset.
inline std::string Environment(const std::string& name,
                               const std::string& otherwise = "") {
  const char* value = std::getenv(name.c_str());
  return value != nullptr && *value != '\0' ? value : otherwise;
}

}  // namespace inlay

#endif  // SERVER_BASE_ENVIRONMENT_H_
