// What a config.json leaves out, against transformers' own classes.
#include <gtest/gtest.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "engine/formats/hugging_face/architectures.h"

namespace inlay {
namespace {

JsonDocument Completed(const nlohmann::json& given) {
  JsonDocument config = JsonDocument::Parse(given.dump()).value();
  AddConfigDefaults(config);
  return config;
}

bool HasValue(const JsonValue& value, const nlohmann::json& expected) {
  if (expected.is_array())
    return std::ranges::equal(value.Items(), expected, HasValue);
  if (expected.is_string())
    return value.String() == expected.get<std::string>();
  if (expected.is_boolean()) return value.Bool() == expected.get<bool>();
  return value.Number() == expected.get<double>();
}

TEST(ConfigDefaults, AreThoseOfTransformers) {
  const auto recorded =
      nlohmann::json::parse(std::ifstream(INLAY_CONFIG_DEFAULTS));
  for (const auto& [type, expected] : recorded.items()) {
    SCOPED_TRACE(type);
    const JsonDocument config = Completed({{"model_type", type}});
    ASSERT_NE(ArchitectureOf(config.root()), nullptr);
    for (const auto& [key, value] : config.root().Members()) {
      if (key == "model_type") continue;
      EXPECT_TRUE(HasValue(value, expected.at(std::string(key)))) << key;
    }
    // The absence of any other that is read would be an error.
    for (const char* key : {"head_dim", "max_position_embeddings",
                            "num_key_value_heads", "sliding_window"})
      EXPECT_EQ(config[key].exists(), expected.contains(key)) << key;
    EXPECT_EQ(config.status(), absl::OkStatus());
  }
}

TEST(ConfigDefaults, LeaveWhatIsGivenEvenIfItIsNull) {
  const JsonDocument config = Completed({{"model_type", "mistral"},
                                         {"hidden_size", 8},
                                         {"sliding_window", nullptr}});
  EXPECT_EQ(config["hidden_size"].Number(), 8);
  EXPECT_FALSE(config["sliding_window"].exists());
}

}  // namespace
}  // namespace inlay
