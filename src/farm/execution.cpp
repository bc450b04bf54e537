#include "farm/execution.hpp"

namespace km::farm {
namespace {

// Each Execute may cost the farm a run.
constexpr unsigned kMostStarts = 5;

double seconds_of(const Message& timestamp) {
  return static_cast<double>(timestamp.number(1)) + static_cast<double>(timestamp.number(2)) / 1e9;
}

Execution read_result(const Message& result, bool cached) {
  Execution done{.exit_code = static_cast<int>(result.number(4)), .cached = cached};
  for (const Message& file : result.messages(2))
    done.files[std::string(file.text(1))] = Digest::read(file.message(2));
  // Each has a field for its text, and the next for its digest.
  for (const unsigned field : {5, 7}) {
    const bool stored = result.message(field + 1).number(2) > 0;
    Blob log = Blob::of(std::string(result.text(field)));
    if (stored && log.digest.hash != result.message(field + 1).text(1))
      log = {Digest::read(result.message(field + 1))};
    done.logs.push_back(std::move(log));
  }
  const Message times = result.message(9);
  const unsigned start = times.has(7) ? 7 : 3;  // of the program, else of the worker
  done.seconds =
      std::max(0., seconds_of(times.message(start + 1)) - seconds_of(times.message(start)));
  return done;
}

// A google.longrunning.Operation, followed from stream to stream.
class Operation {
 public:
  Operation(Client& client, const Digest& action, const OnStage& on_stage, const Stop& stop)
      : client_(client), action_(action), on_stage_(on_stage), stop_(stop) {}

  Execution follow() {
    for (unsigned refusals = 0;;) {
      try {
        while (!outcome_) listen();
        return result();
      } catch (const RpcError& error) {
        if (error.code != Code::resource_exhausted) throw;
        // However long the queue stays full, the cores here go on.
        client_.wait(error, ++refusals, stop_);
        name_.clear();
        outcome_.reset();
        starts_ = 0;
      }
    }
  }

  // Only to spare the farm work, so it is brief and may fail.
  void cancel() const {
    if (name_.empty() || outcome_) return;
    try {
      client_.channel().call({"google.longrunning.Operations/CancelOperation",
                              Encoder().text(1, name_), [](std::string_view) {},
                              [] { return false; }, std::chrono::milliseconds(300)});
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    }
  }

 private:
  void listen() {
    const bool resumes = !name_.empty();
    if (!resumes && failures_ == 0 && ++starts_ > kMostStarts)
      throw Error("it keeps losing the action");
    // The cache has been asked, and may hold a failure.
    const Encoder start =
        client_.request().number(3, 1).item(6, action_.encoded()).number(10, 1).number(11, 1);
    try {
      client_.call({.method = method(resumes ? "Execution/WaitExecution" : "Execution/Execute"),
                    .body = resumes ? Encoder().text(1, name_) : start,
                    .on_message = [this](std::string_view update) { take(update); },
                    .stop = stop_,
                    .waits = true});
      if (!outcome_) throw RpcError(Code::unavailable, "its stream ended early");
    } catch (const RpcError& error) {
      if (outcome_) return;
      if (!name_.empty() && (error.code == Code::not_found || error.code == Code::unimplemented)) {
        failures_ = 0;
        return name_.clear();
      }
      // casd says INTERNAL where an input is missing, which asking again does not mend.
      if (error.code == Code::resource_exhausted || error.code == Code::internal) throw;
      client_.prepare_retry(error, ++failures_, stop_);
    }
  }

  void take(std::string_view bytes) {
    constexpr uint64_t kCacheCheck = 1;
    constexpr uint64_t kQueued = 2;
    const Message update(bytes);
    if (update.has(1)) name_ = update.text(1);
    failures_ = 0;
    // casd names no stage. Taken for queued, each long step would be raced for nothing.
    const uint64_t stage = update.message(2).message(2).number(1);
    on_stage_(stage == kCacheCheck || stage == kQueued);
    if (update.number(3) != 0) outcome_ = bytes;
  }

  Execution result() const {
    const Message last(*outcome_);
    const Message response = last.message(5).message(2);
    client_.channel().require_ok(last.message(4));
    client_.channel().require_ok(response.message(3));
    if (!response.has(1)) throw RpcError(Code::internal, "it gives no result");
    return read_result(response.message(1), response.number(2) != 0);
  }

  Client& client_;
  const Digest& action_;
  const OnStage& on_stage_;
  const Stop& stop_;
  std::string name_;
  std::optional<std::string> outcome_;
  unsigned failures_ = 0;  // since the farm last told of it
  unsigned starts_ = 0;
};

}  // namespace

std::optional<Execution> look_up(Client& client, const Digest& action, const Stop& stop) {
  try {
    const Encoder request = client.request().item(2, action.encoded()).number(3, 1).number(4, 1);
    return read_result(Message(client.ask(method("ActionCache/GetActionResult"), request, stop)),
                       true);
  } catch (const RpcError&) {
    return std::nullopt;  // mostly NOT_FOUND; the calls that follow will meet any other fault
  }
}

Execution execute(Client& client, const Digest& action, const OnStage& on_stage, const Stop& stop) {
  Operation operation(client, action, on_stage, stop);
  try {
    return operation.follow();
  } catch (const Interrupted&) {
    operation.cancel();
    throw;
  }
}

}  // namespace km::farm
