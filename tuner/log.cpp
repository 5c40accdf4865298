#include <weft/compiler/llvm/codegen.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/files.h>
#include <weft/runtime/json_keys.h>
#include <weft/runtime/lfs_pointer.h>
#include <weft/tuner/fingerprint.h>
#include <weft/tuner/log.h>

#include <fcntl.h>
#include <nlohmann/json.hpp>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace weft {
namespace {

using Json = nlohmann::ordered_json;

constexpr int format_version = 1;
constexpr std::string_view format_name = "weft.tuning";

/// How each record begins. Its quotes would be escaped inside a string, so it occurs nowhere else.
constexpr std::string_view opening = R"({"format":"weft.tuning")";

constexpr std::array<std::string_view, 3> kind_names = {"start", "trial", "final"};
constexpr std::array<std::string_view, 7> status_names = {"measured", "cut_short", "refused", "uncompiled",
                                                          "crashed",  "timed_out", "wrong"};

double rounded(double value) { return std::round(value * 1e3) / 1e3; }
Json number_or_null(double value) { return value > 0 ? Json(rounded(value)) : Json(); }

Json to_json(const Record& record) {
  const Trial& trial = record.trial;
  Json json = Json::object();
  json["format"] = format_name;
  json["version"] = format_version;
  json["definition"] = record.key.definition;
  json["cpu"] = record.key.cpu;
  json["vector_bytes"] = record.key.vector_bytes;
  json["threads"] = record.key.threads;
  json["baseline"] = record.baseline;
  json["name"] = record.name;
  json["strategy"] = record.strategy;
  json["kind"] = kind_names[static_cast<size_t>(record.kind)];
  json["timestamp"] = rounded(record.timestamp);
  json["elapsed_s"] = rounded(record.elapsed);
  json["status"] = name_of(trial.status);
  json["message"] = trial.message;
  json["median_us"] = number_or_null(trial.seconds * 1e6);
  json["default_us"] = number_or_null(trial.default_seconds * 1e6);
  json["speedup"] = number_or_null(trial.speedup());
  json["predicted_us"] = number_or_null(trial.predicted_seconds * 1e6);
  json["compile_ms"] = number_or_null(trial.compile_seconds * 1e3);
  json["threads_seen"] = trial.threads_seen;
  json["confirmed"] = record.confirmed;
  json["winner"] = record.winner;
  json["choices"] = Json::object();
  for (const Choice& choice : trial.choices) json["choices"][choice.decision] = choice.option;
  for (const auto& [layer, seconds] : trial.layer_seconds) json["layers_us"][layer] = rounded(seconds * 1e6);
  if (record.kind == Record::Kind::start) {
    json["flops"] = record.roofline.flops;
    json["bytes"] = record.roofline.bytes;
    json["peak_gflops"] = rounded(record.roofline.flops_per_second / 1e9);
    json["stream_gb_per_s"] = rounded(record.roofline.bytes_per_second / 1e9);
  }
  json["schedule"] = trial.schedule;
  if (!record.loops.empty()) {
    json["cpp"] = record.cpp;
    json["loops"] = record.loops;
  }
  return json;
}

template <class Enum, size_t N>
Enum parse_enum(const std::array<std::string_view, N>& names, const std::string& name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) fail("unknown name '{}'", name);
  return static_cast<Enum>(found - names.begin());
}

Record to_record(const Json& json) {
  const auto has = [&](const char* key) { return json.contains(key) && !json.at(key).is_null(); };
  const auto number = [&](const char* key) { return has(key) ? json.at(key).get<double>() : 0.0; };
  const auto text = [&](const char* key) { return has(key) ? json.at(key).get<std::string>() : std::string(); };
  Record record{
      .key = {text("definition"), text("cpu"), json.at("vector_bytes"), json.at("threads")},
      .baseline = text("baseline"),
      .name = text("name"),
      .strategy = text("strategy"),
      .kind = parse_enum<Record::Kind>(kind_names, text("kind")),
      .timestamp = number("timestamp"),
      .elapsed = number("elapsed_s"),
      .confirmed = json.at("confirmed"),
      .winner = json.at("winner"),
      .roofline = {number("flops"), number("bytes"), number("peak_gflops") * 1e9, number("stream_gb_per_s") * 1e9},
      .cpp = text("cpp"),
      .loops = text("loops")};
  Trial& trial = record.trial;
  trial.schedule = text("schedule");
  trial.status = parse_enum<Trial::Status>(status_names, text("status"));
  trial.message = text("message");
  trial.seconds = number("median_us") / 1e6;
  trial.default_seconds = number("default_us") / 1e6;
  trial.predicted_seconds = number("predicted_us") / 1e6;
  trial.compile_seconds = number("compile_ms") / 1e3;
  trial.threads_seen = json.value("threads_seen", 0);
  for (const auto& [decision, option] : json.at("choices").items()) trial.choices.push_back({decision, option});
  if (has("layers_us")) {
    for (const auto& [layer, time] : json.at("layers_us").items())
      trial.layer_seconds[layer] = time.get<double>() / 1e6;
  }
  if (trial.ok() && (trial.seconds <= 0 || trial.default_seconds <= 0)) fail("a measurement without a time");
  return record;
}

class Reader {
 public:
  explicit Reader(const LogKey* key) : key_(key) {}

  /// Joining a log that was cut to another leaves two records on one line.
  void read_line(std::string_view line) {
    ++line_;
    while (line.find_first_not_of(" \t\r") != std::string_view::npos) {
      if (line.starts_with("\xEF\xBB\xBF")) {
        line.remove_prefix(3);
        continue;
      }
      const std::string_view piece = line.substr(0, line.find(opening, 1));
      read_piece(piece);
      line.remove_prefix(piece.size());
    }
  }

  std::vector<Record> finish(const std::string& path, const Warn& warn) {
    if (!is_log_ && !skipped_.empty()) fail("'{}' is not a tuning log: none of its lines is a record", path);
    for (const auto& [reason, lines] : skipped_) {
      if (!warn) break;
      warn(fmt::format("{}:{}: skipped {} record{} {}", path, lines.front(), lines.size(), lines.size() == 1 ? "" : "s",
                       reason));
    }
    return std::move(records_);
  }

 private:
  void read_piece(std::string_view piece) {
    const bool is_ours = piece.starts_with(opening) || opening.starts_with(piece);
    is_log_ |= is_ours;
    // Parsing is most of the cost of looking up one case in a large log.
    const auto holds = [&](std::string_view text) { return piece.find(text) != std::string_view::npos; };
    if (key_ != nullptr && is_ours && piece.ends_with("\"}") && !holds(key_->definition) &&
        std::ranges::none_of(key_->former, holds)) {
      return;
    }
    try {
      const Json json = Json::parse(piece);
      if (json.at("format").get<std::string>() != format_name) fail("another format");
      is_log_ = true;
      if (const auto key = repeated_key(piece)) {
        skip(fmt::format("in which the key '{}' is given twice", *key));
      } else if (json.at("version") != format_version) {
        skip(fmt::format("of version {}; this weft reads version {}", json.at("version").get<int>(), format_version));
      } else {
        keep(to_record(json));
      }
    } catch (const Json::exception&) {
      skip("cut short or malformed");
    } catch (const Error&) {
      skip("cut short or malformed");
    }
  }

  void keep(Record record) {
    const LogKey& key = record.key;
    if (key_ != nullptr && key.definition != key_->definition && std::ranges::count(key_->former, key.definition) == 0)
      return;
    const auto machine = [](const LogKey& of) { return std::tie(of.cpu, of.vector_bytes, of.threads); };
    if (key_ == nullptr || machine(key) == machine(*key_)) {
      records_.push_back(std::move(record));
    } else {
      skip(fmt::format("from another CPU or thread count: {}, not {}", describe(key), describe(*key_)));
    }
  }

  void skip(const std::string& reason) { skipped_[reason].push_back(line_); }

  const LogKey* key_;
  int64_t line_ = 0;
  bool is_log_ = false;
  std::vector<Record> records_;
  std::map<std::string, std::vector<int64_t>> skipped_;
};

}  // namespace

std::string_view name_of(Trial::Status status) { return status_names[static_cast<size_t>(status)]; }

LogKey key_of(const std::vector<Tensor>& outputs, const Target& target) {
  const std::string cpu = cpu_name(target) + (target.is_gpu() && target.emulated ? " emulated" : "");
  return {fingerprint(outputs), cpu, target.vector_bytes, target.is_gpu() ? 1 : target.threads,
          former_fingerprints(outputs)};
}

std::string describe(const LogKey& key) {
  return fmt::format("{} with {}-bit vectors on {} thread{}", key.cpu, 8 * int64_t{key.vector_bytes}, key.threads,
                     key.threads == 1 ? "" : "s");
}

std::string baseline_of(const Schedule& schedule) { return fmt::format("s{:016x}", hash_of(schedule.to_json())); }

std::vector<Record> read_log(const std::filesystem::path& path, const Warn& warn, const LogKey* key) {
  const std::string contents = read_file(path);
  if (contents.starts_with(lfs_pointer::opening)) fail("the log '{}' is {}", path.string(), lfs_pointer::description);
  Reader reader(key);
  for (size_t begin = 0; begin < contents.size();) {
    const size_t end = std::min(contents.find('\n', begin), contents.size());
    reader.read_line(std::string_view(contents).substr(begin, end - begin));
    begin = end + 1;
  }
  return reader.finish(path.string(), warn);
}

void append_record(const std::filesystem::path& path, const Record& record) {
  std::string line = to_json(record).dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
  const int file = open(path.c_str(), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
  int error = file < 0 ? errno : 0;
  if (file >= 0) {
    // Where locks are not supported, one appending write is still whole on a local disk.
    while (flock(file, LOCK_EX) != 0 && errno == EINTR) continue;
    char last = '\n';
    if (pread(file, &last, 1, lseek(file, 0, SEEK_END) - 1) == 1 && last != '\n') line.insert(0, "\n");
    for (size_t done = 0; done < line.size() && error == 0;) {
      const ssize_t count = write(file, line.data() + done, line.size() - done);
      if (count < 0 && errno != EINTR) error = errno;
      done += std::max<ssize_t>(count, 0);
    }
    if (close(file) != 0 && error == 0) error = errno;
  }
  if (error != 0) fail("cannot append to the log '{}': {}", path.string(), std::generic_category().message(error));
}

}  // namespace weft
