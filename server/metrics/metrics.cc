#include "server/metrics/metrics.h"

#include <prometheus/histogram.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/base/log.h"
#include "server/base/version.h"
#include "server/metrics/process_metrics.h"
#include "server/metrics/scrape.h"
#include "server/metrics/triton_metrics.h"

namespace inlay {
namespace {

using prometheus::Histogram;

// In the order of their enumerations.
constexpr std::array kRefusals = {"queue_full", "deadline",     "memory",
                                  "stopping",   "message_size", "transfers",
                                  "calls",      "token"};
constexpr std::array kPorts = {"http", "grpc", "metrics"};
constexpr std::array kProblems = {"",        "changing",    "unreadable",
                                  "invalid", "unsupported", "memory"};
static_assert(kRefusals.size() == static_cast<size_t>(Refusal::kToken) + 1);
static_assert(kProblems.size() ==
              static_cast<size_t>(FileProblem::kMemory) + 1);
constexpr int kStatusCodes =
    static_cast<int>(absl::StatusCode::kUnauthenticated) + 1;

// From a trivial model's latency to a large one's on a busy server.
Histogram Durations() {
  return Histogram({0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005,
                    0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30});
}

// With `count` bounds, each four times the one before.
Histogram Sizes(double first, int count) {
  Histogram::BucketBoundaries bounds = {first};
  while (std::ssize(bounds) < count) bounds.push_back(bounds.back() * 4);
  return Histogram(bounds);
}

void ScrapeCache(Scrape& scrape, const std::string& name,
                 const CacheCounters& cache, const Labels& labels) {
  const std::string prefix = name + "_cache_";
  const std::string what = " the " + name + " cache.";
  scrape.Counter(prefix + "hits_total",
                 "Look-ups that found an entry in" + what, labels, cache.hits);
  scrape.Counter(prefix + "misses_total",
                 "Look-ups that found no entry in" + what, labels,
                 cache.misses);
  scrape.Counter(prefix + "evictions_total",
                 "Entries dropped to make room in" + what, labels,
                 cache.evictions);
  scrape.Gauge(prefix + "entries", "Entries in" + what, labels, cache.entries);
  scrape.Gauge(prefix + "bytes", "Memory held by" + what, labels, cache.bytes);
}

void ScrapeVersion(Scrape& scrape, const VersionStatus& version,
                   const Labels& labels) {
  for (size_t i = 1; i < kProblems.size(); ++i) {
    scrape.Gauge("model_problem",
                 "1 if this keeps the version's file from loading.",
                 With(labels, "reason", kProblems[i]),
                 version.problem == static_cast<FileProblem>(i));
  }
  scrape.Gauge("model_ready", "1 if the version is served.", labels,
               version.model != nullptr);
  if (!version.model) return;
  const Servable& servable = *version.model->servable;
  scrape.Gauge("model_weight_bytes", "Memory held by the version's weights.",
               labels, servable.weight_bytes());
  if (const std::optional<KvUse> kv = servable.kv_use()) {
    for (const auto& [state, bytes] :
         {std::pair("active", kv->active), std::pair("idle", kv->idle)}) {
      scrape.Gauge("kv_cache_bytes",
                   "Keys and values, in use or kept for later prompts.",
                   With(labels, "state", state), bytes);
    }
  }
  const CacheStats caches = servable.cache_stats();
  ScrapeCache(scrape, "plan", caches.plans, labels);
  ScrapeCache(scrape, "shape", caches.shapes, labels);
}

void ScrapeModel(Scrape& scrape, const ModelStatus& model,
                 const QueueLoad& queue, const Labels& labels) {
  scrape.Gauge("queue_depth", "Requests waiting for their turn.", labels,
               queue.waiting);
  scrape.Gauge("queue_bytes", "Memory held by requests and unsent replies.",
               labels, queue.bytes + queue.reply_bytes);
  for (const auto& [result, count] :
       {std::pair("ok", model.loads),
        std::pair("failed", model.failed_loads)}) {
    scrape.Counter("model_loads_total", "Attempts to load a version.",
                   With(labels, "result", result), count);
  }
  // A folder may keep any number of old versions, which are of no interest.
  for (const auto& [number, version] : model.versions) {
    if (version.model || version.problem != FileProblem::kNone ||
        number == model.versions.begin()->first) {
      ScrapeVersion(scrape, version,
                    With(labels, "version", absl::StrCat(number)));
    }
  }
}

void ScrapeRuntime(Scrape& scrape, const Runtime& runtime) {
  scrape.Gauge("build_info", "Always 1. The labels describe the program.",
               {{"instruction_set", Runtime::InstructionSet()},
                {"version", ServerVersion()}},
               1);
  scrape.Gauge("threads", "Threads that compute.", {}, runtime.threads());
  scrape.Gauge("memory_limit_bytes", "The memory budget.", {},
               runtime.memory_limit());
  scrape.Gauge("memory_used_bytes",
               "Weights and working memory within the budget.", {},
               runtime.memory_used());
}

void ScrapeTransfers(Scrape& scrape, const TransferBudget& budget) {
  const TransferBudget::Load load = budget.load();
  for (const auto& [kind, bytes] : {std::pair("request", load.request_bytes),
                                    std::pair("reply", load.reply_bytes)}) {
    scrape.Gauge("transfer_bytes",
                 "Memory held by requests outside the queue, and by replies.",
                 {{"kind", kind}}, bytes);
  }
  scrape.Gauge("transfer_limit_bytes", "The transfer budget.", {},
               budget.limit());
  scrape.Gauge("transfers_waiting", "Requests held back until it has room.", {},
               load.waiting);
  scrape.Counter("transfers_cut_off_total",
                 "Stalled requests and replies that were dropped to make room.",
                 {}, load.cut_off);
}

void ScrapeConnections(Scrape& scrape, const ConnectionCounts& counts,
                       const Labels& labels) {
  if (counts.limit == 0) return;
  scrape.Gauge("connections", "Open connections.", labels, counts.open);
  scrape.Gauge("connection_limit", "The most that may be open.", labels,
               counts.limit);
  for (const auto& [reason, count] :
       {std::pair("limit", &counts.crowded_out),
        std::pair("stalled", &counts.stalled),
        std::pair("handshake", &counts.bad_handshakes),
        std::pair("accept", &counts.failed_accepts)}) {
    scrape.Counter("connections_dropped_total",
                   "Connections that the server closed or could not accept.",
                   With(labels, "reason", reason), *count);
  }
}

void ScrapeCredentials(Scrape& scrape, const LiveCredentials::State& state) {
  if (state.expiry) {
    scrape.Gauge("tls_certificate_expiry_timestamp_seconds",
                 "When the certificate in use, or one of its chain, expires.",
                 {}, *state.expiry);
  }
  for (const auto& [result, count] :
       {std::pair("ok", state.reloads),
        std::pair("failed", state.failed_reloads)}) {
    scrape.Counter("credential_reloads_total",
                   "Attempts to reload the token or the certificates.",
                   {{"result", result}}, count);
  }
}

}  // namespace

// The requests for one model, or for none.
struct Metrics::Traffic {
  void ScrapeInto(Scrape& scrape, const std::string& model,
                  bool generates = false) const {
    const Labels labels = {{"model", model}};
    for (int code = 0; code < kStatusCodes; ++code) {
      if (statuses[code] == 0 && (code != 0 || model.empty())) continue;
      scrape.Counter(
          "requests_total", "Inference requests answered, by gRPC status code.",
          With(labels, "status",
               absl::StatusCodeToString(static_cast<absl::StatusCode>(code))),
          statuses[code]);
    }
    for (size_t i = 0; i < kRefusals.size(); ++i) {
      const bool unread = static_cast<Refusal>(i) >= Refusal::kMessageSize;
      if (unread != model.empty()) continue;
      scrape.Counter("refusals_total", "Requests turned away, by reason.",
                     With(labels, "reason", kRefusals[i]), refusals[i]);
    }
    if (model.empty()) return;
    scrape.Buckets("queue_duration_seconds",
                   "Time that successful requests waited for their turn.",
                   labels, queue);
    scrape.Buckets("compute_duration_seconds",
                   "Time that successful requests spent running the model.",
                   labels, compute);
    scrape.Buckets(
        "request_duration_seconds",
        "Time from the arrival of successful requests to their reply.", labels,
        total);
    scrape.Buckets("batch_size",
                   "The size of the batch that each successful request was in.",
                   labels, batch);
    scrape.Buckets("request_bytes",
                   "The size of each request's decoded inputs.", labels,
                   request_bytes);
    scrape.Buckets("request_items",
                   "The first axis of each request's first input: its rows, "
                   "texts or images.",
                   labels, request_items);
    scrape.Buckets("request_tokens",
                   "Tokens of text in each request that had some.", labels,
                   request_tokens);
    scrape.Counter("input_tokens_total",
                   "Tokens of text that the model has read.", labels, tokens);
    scrape.Counter("truncated_texts_total",
                   "Texts or pairs that were cut to the model's limit.", labels,
                   truncated_texts);
    if (!generates) return;
    scrape.Counter("output_tokens_total",
                   "Tokens that the model has generated.", labels,
                   output_tokens);
    scrape.Counter("cached_input_tokens_total",
                   "Tokens of prompts that were found in the KV cache.", labels,
                   cached_tokens);
    scrape.Buckets("time_to_first_token_seconds",
                   "Time from the arrival of requests to their first token.",
                   labels, first_token);
    scrape.Buckets("time_per_token_seconds",
                   "Each request's mean time between its later tokens.", labels,
                   later_token);
  }

  std::array<std::atomic<int64_t>, kStatusCodes> statuses;
  std::array<std::atomic<int64_t>, kRefusals.size()> refusals;
  std::atomic<int64_t> tokens;
  std::atomic<int64_t> truncated_texts;
  std::atomic<int64_t> output_tokens;
  std::atomic<int64_t> cached_tokens;
  Histogram first_token = Durations();
  Histogram later_token = Durations();
  Histogram queue = Durations();
  Histogram compute = Durations();
  Histogram total = Durations();
  Histogram batch{{1, 2, 4, 8, 16, 32, 64}};
  Histogram request_bytes = Sizes(256, 12);  // To 1 GiB.
  Histogram request_items = Sizes(1, 9);     // To 65,536.
  Histogram request_tokens = Sizes(16, 8);   // To 262,144.
};

void Metrics::RecordSuccess(const Model& model, const RequestTimes& times,
                            int64_t items, int batch_size) {
  using Seconds = std::chrono::duration<double>;
  model.statistics.AddSuccess(times, items, batch_size);
  const std::shared_ptr<Traffic> traffic = TrafficOf(model.name);
  ++traffic->statuses[static_cast<int>(absl::StatusCode::kOk)];
  traffic->queue.Observe(Seconds(times.queue).count());
  traffic->compute.Observe(Seconds(times.compute()).count());
  traffic->total.Observe(Seconds(times.total()).count());
  traffic->batch.Observe(batch_size);
}

void Metrics::RecordFailure(const Model& model, const absl::Status& error,
                            RequestTimes::Time time) {
  model.statistics.AddFailure(error, time);
  RecordFailure(model.name, error.code());
}

void Metrics::RecordInputs(const Model& model,
                           absl::Span<const NamedTensor> inputs) {
  int64_t bytes = 0;
  for (const NamedTensor& input : inputs) bytes += input.tensor.byte_size();
  const bool has_axis = !inputs.empty() && !inputs[0].tensor.shape().empty();
  const std::shared_ptr<Traffic> traffic = TrafficOf(model.name);
  traffic->request_bytes.Observe(static_cast<double>(bytes));
  traffic->request_items.Observe(
      has_axis ? static_cast<double>(inputs[0].tensor.shape()[0]) : 1);
}

void Metrics::RecordUsage(const Model& model, const Usage& usage) {
  const std::shared_ptr<Traffic> traffic = TrafficOf(model.name);
  traffic->tokens += usage.tokens;
  if (usage.tokens > 0)
    traffic->request_tokens.Observe(static_cast<double>(usage.tokens));
  traffic->truncated_texts += usage.truncated_texts;
  if (usage.output_tokens == 0) return;
  using Seconds = std::chrono::duration<double>;
  traffic->cached_tokens += usage.cached_tokens;
  traffic->output_tokens += usage.output_tokens;
  traffic->first_token.Observe(Seconds(usage.until_first_token).count());
  if (usage.output_tokens == 1) return;
  traffic->later_token.Observe(
      Seconds(usage.until_last_token - usage.until_first_token).count() /
      static_cast<double>(usage.output_tokens - 1));
}

void Metrics::RecordFailure(const std::string& model, absl::StatusCode code) {
  ++TrafficOf(model)->statuses[static_cast<int>(code)];
}

void Metrics::RecordRefusal(const std::string& model, Refusal reason) {
  ++TrafficOf(model)->refusals[static_cast<int>(reason)];
}

std::string Metrics::Text() const {
  std::map<std::string, ModelStatus> index;
  {
    const std::lock_guard lock(mutex_);
    index = sources_.repository.Index();
    std::erase_if(traffic_, [&](const auto& entry) {
      return !entry.first.empty() && !index.contains(entry.first);
    });
  }
  Scrape scrape("inlay_");
  ScrapeRuntime(scrape, sources_.runtime);
  ScrapeTransfers(scrape, sources_.transfers);
  ScrapeCredentials(scrape, sources_.credentials.state());
  for (size_t i = 0; i < kPorts.size(); ++i)
    ScrapeConnections(scrape, connections_[i], {{"port", kPorts[i]}});
  scrape.Counter("log_lines_dropped_total",
                 "Lines that came too fast for the log or for its reader.", {},
                 DroppedLogLines());
  const auto& exporter = sources_.tracer.exporter;
  scrape.Counter("spans_dropped_total",
                 "Spans of traces that the collector did not take in time.", {},
                 exporter ? exporter->dropped_spans() : 0);
  const Sequences::Load sequences = sources_.sequences.load();
  scrape.Gauge("sequences", "Sequences in progress.", {}, sequences.count);
  scrape.Gauge("sequence_state_bytes", "Memory held by their state.", {},
               sequences.bytes);
  TrafficOf("")->ScrapeInto(scrape, "");
  for (const auto& [name, model] : index) {
    const bool generates =
        std::ranges::any_of(model.versions, [](const auto& version) {
          return version.second.model &&
                 version.second.model->servable->kv_use();
        });
    TrafficOf(name)->ScrapeInto(scrape, name, generates);
    ScrapeModel(scrape, model, sources_.admission.LoadOf(name),
                {{"model", name}});
  }
  std::vector<prometheus::MetricFamily> families = std::move(scrape).Finish();
  std::ranges::move(ProcessMetrics(), std::back_inserter(families));
  if (with_tritons_)
    std::ranges::move(TritonMetrics(index, sources_.admission),
                      std::back_inserter(families));
  return prometheus::TextSerializer().Serialize(families);
}

std::shared_ptr<Metrics::Traffic> Metrics::TrafficOf(
    const std::string& model) const {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Traffic>& traffic = traffic_[model];
  if (!traffic) traffic = std::make_shared<Traffic>();
  return traffic;
}

}  // namespace inlay
