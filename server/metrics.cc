#include "server/metrics.h"

#include <prometheus/client_metric.h>
#include <prometheus/metric_type.h>

#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"

namespace inlay {
namespace {

using prometheus::MetricType;

struct Cache {
  const char* name;
  CacheCounters CacheStats::* counters;
};

constexpr Cache kCaches[] = {{"plan", &CacheStats::plans},
                             {"shape", &CacheStats::shapes}};

struct CacheMetric {
  const char* suffix;
  const char* help;
  MetricType type;
  int64_t CacheCounters::* value;
};

constexpr CacheMetric kCacheMetrics[] = {
    {"hits_total", "Look-ups that found an entry in", MetricType::Counter,
     &CacheCounters::hits},
    {"misses_total", "Look-ups that found no entry in", MetricType::Counter,
     &CacheCounters::misses},
    {"evictions_total", "Entries dropped to make room in", MetricType::Counter,
     &CacheCounters::evictions},
    {"entries", "Entries in", MetricType::Gauge, &CacheCounters::entries},
    {"bytes", "Memory held by", MetricType::Gauge, &CacheCounters::bytes},
};

// The engine keeps these counts itself; they are read on each scrape.
void CollectCaches(const std::vector<ModelHandle>& models,
                   std::vector<prometheus::MetricFamily>& families) {
  std::vector<CacheStats> stats;
  stats.reserve(models.size());
  for (const ModelHandle& model : models) {
    stats.push_back(model->session->cache_stats());
  }
  for (const Cache& cache : kCaches) {
    for (const CacheMetric& metric : kCacheMetrics) {
      prometheus::MetricFamily family{
          .name = absl::StrCat("inlay_", cache.name, "_cache_", metric.suffix),
          .help = absl::StrCat(metric.help, " the ", cache.name, " cache."),
          .type = metric.type};
      for (size_t i = 0; i < models.size(); ++i) {
        prometheus::ClientMetric& sample = family.metric.emplace_back();
        sample.label = {{"model", models[i]->name}};
        (metric.type == MetricType::Counter ? sample.counter.value
                                            : sample.gauge.value) =
            static_cast<double>(stats[i].*cache.counters.*metric.value);
      }
      families.push_back(std::move(family));
    }
  }
}

}  // namespace

Metrics::Metrics(const Repository& repository)
    : repository_(repository),
      requests_(prometheus::BuildCounter()
                    .Name("inlay_requests_total")
                    .Help("Inference requests answered, by gRPC status code.")
                    .Register(registry_)) {
  const auto histogram = [this](const char* name, const char* help) -> auto& {
    return prometheus::BuildHistogram().Name(name).Help(help).Register(
        registry_);
  };
  auto& queue = histogram("inlay_queue_duration_seconds",
                          "Time that successful requests waited for a thread.");
  auto& compute =
      histogram("inlay_compute_duration_seconds",
                "Time that successful requests spent running the model.");
  auto& total =
      histogram("inlay_request_duration_seconds",
                "Time from the arrival of successful requests to their reply.");

  // From a trivial model's latency to a large one's on a busy server.
  const prometheus::Histogram::BucketBoundaries buckets = {
      0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025,
      0.05,    0.1,    0.25,    0.5,    1,     2.5,    5,     10,   30};
  for (const ModelHandle& model : repository.models()) {
    const prometheus::Labels labels = {{"model", model->name}};
    series_.emplace(
        model->name,
        ModelSeries{.successes = Requests(model->name, absl::StatusCode::kOk),
                    .queue = queue.Add(labels, buckets),
                    .compute = compute.Add(labels, buckets),
                    .total = total.Add(labels, buckets)});
  }
}

void Metrics::RecordSuccess(const Model& model, const RequestTimes& times) {
  const ModelSeries& series = series_.at(model.name);
  series.successes.Increment();
  series.queue.Observe(times.queue.count());
  series.compute.Observe(times.compute.count());
  series.total.Observe(times.total.count());
}

void Metrics::RecordFailure(const Model* model, absl::StatusCode code) {
  Requests(model != nullptr ? model->name : "", code).Increment();
}

std::vector<prometheus::MetricFamily> Metrics::Collect() const {
  std::vector<prometheus::MetricFamily> families = registry_.Collect();
  CollectCaches(repository_.models(), families);
  return families;
}

prometheus::Counter& Metrics::Requests(const std::string& model,
                                       absl::StatusCode code) {
  return requests_.Add(
      {{"model", model}, {"status", absl::StatusCodeToString(code)}});
}

}  // namespace inlay
