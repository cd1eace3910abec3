// Gathers one scrape's samples into their families.
#ifndef SERVER_METRICS_SCRAPE_H_
#define SERVER_METRICS_SCRAPE_H_

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <prometheus/client_metric.h>
#include <prometheus/histogram.h>
#include <prometheus/metric_family.h>
#include <prometheus/metric_type.h>

namespace inlay {

using Labels = std::vector<prometheus::ClientMetric::Label>;

inline Labels With(Labels labels, const char* name, std::string value) {
  labels.push_back({name, std::move(value)});
  return labels;
}

class Scrape {
 public:
  // Every name begins with `prefix`.
  explicit Scrape(std::string prefix) : prefix_(std::move(prefix)) {}

  void Counter(const std::string& name, const std::string& help, Labels labels,
               double value) {
    Add(name, help, prometheus::MetricType::Counter, std::move(labels))
        .counter.value = value;
  }
  void Gauge(const std::string& name, const std::string& help, Labels labels,
             double value) {
    Add(name, help, prometheus::MetricType::Gauge, std::move(labels))
        .gauge.value = value;
  }
  void Buckets(const std::string& name, const std::string& help, Labels labels,
               const prometheus::Histogram& histogram) {
    Add(name, help, prometheus::MetricType::Histogram, std::move(labels))
        .histogram = histogram.Collect().histogram;
  }

  std::vector<prometheus::MetricFamily> Finish() && {
    std::vector<prometheus::MetricFamily> list;
    for (auto& [name, family] : families_) list.push_back(std::move(family));
    return list;
  }

 private:
  prometheus::ClientMetric& Add(const std::string& name,
                                const std::string& help,
                                prometheus::MetricType type, Labels labels) {
    prometheus::MetricFamily& family = families_[name];
    if (family.metric.empty()) family = {prefix_ + name, help, type};
    prometheus::ClientMetric& sample = family.metric.emplace_back();
    sample.label = std::move(labels);
    return sample;
  }

  const std::string prefix_;
  std::map<std::string, prometheus::MetricFamily> families_;
};

}  // namespace inlay

#endif  // SERVER_METRICS_SCRAPE_H_
