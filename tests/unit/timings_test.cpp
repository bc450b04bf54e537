#include "engine/recorder.hpp"
#include "pipeline/timings_page.hpp"
#include "pipeline/timings_trace.hpp"
#include "support.hpp"

namespace km {
namespace {

using State = Outcome::State;

// Plays the scheduler's part, on a clock that the test sets.
class Recording : public WithFolder, public Observer {
 protected:
  // Steps of one `command` and equal inputs are equal.
  StepId add(const std::string& command, const std::vector<StepId>& inputs = {}) {
    Step step{.kind = "cc", .cell = fmt::format("v{}", graph.size()), .unit = command};
    step.argv = {command};
    for (const StepId from : inputs) step.inputs.push_back({"in", Output{from}});
    return add_step(graph, std::move(step));
  }

  // At `time`, these steps are running, each since a time.
  void running(double time, const std::map<StepId, double>& since, uint64_t memory = 0) {
    now = time;
    std::vector<Activity> all;
    for (const auto& [id, start] : since) all.push_back({&graph[id], {time - start, memory}});
    recorder.progress(0, graph.size(), all);
  }

  void ends(double time, StepId id, State state, StepResult result = {{"out"}}) {
    now = time;
    recorder.finished(graph[id], {.state = state, .result = std::move(result)});
  }

  void runs(StepId id, double start, double end, StepResult result = {{"out"}}) {
    running(start, {{id, start}});
    ends(end, id, State::ran, std::move(result));
  }

  Strings turns() {
    Strings rows;
    for (const Turn& turn : recorder.timeline(graph).turns) {
      rows.push_back(fmt::format(
          "{} {}{}{}", turn.step->unit, name_of(turn.fate),
          turn.lane ? fmt::format(" {}-{} on {}", turn.start, turn.end, *turn.lane) : "",
          turn.source ? fmt::format(" from {}", *turn.source) : ""));
    }
    return rows;
  }

  void finished(const Step& /*step*/, const Outcome& /*outcome*/) override { calls += 'f'; }
  void retrying(const Step& /*step*/, std::string_view /*reason*/) override { calls += 'r'; }
  void progress(size_t /*done*/, size_t /*total*/, const std::vector<Activity>& /*now*/) override {
    calls += 'p';
  }

  Graph graph;
  double now = 0;
  std::string calls;
  Recorder recorder{*this, [this] { return now; }};
};

TEST_F(Recording, PacksStepsIntoTheLowestFreeLaneWithoutOverlap) {
  const StepId a = add("a"), b = add("b"), c = add("c");
  running(2, {{a, 1}, {b, 2}});
  ends(4, a, State::ran);
  running(5, {{b, 2}, {c, 3.5}});
  ends(6, c, State::ran);
  ends(7, b, State::ran);
  EXPECT_THAT(turns(), ElementsAre("a ran 1-4 on 0", "c ran 4-6 on 0", "b ran 2-7 on 1"));
  const Timeline timeline = recorder.timeline(graph);
  EXPECT_EQ(timeline.lanes.size(), 2U);
  EXPECT_EQ(timeline.first, 1);
  EXPECT_EQ(timeline.last, 7);
}

TEST_F(Recording, KeepsTriesThatCameToNothing) {
  const StepId a = add("a"), b = add("b");
  running(0, {{a, 0}, {b, 0}});
  now = 1;
  recorder.retrying(graph[a], "memory is short");
  running(2, {{a, 2}});
  ends(3, a, State::failed, {.log = "x" + replace_all(std::string(5000, 'e'), "e", "é")});
  EXPECT_THAT(turns(),
              ElementsAre("a stopped 0-1 on 0", "b stopped 0-2 on 1", "a failed 2-3 on 0"));
  const Timeline timeline = recorder.timeline(graph);
  EXPECT_EQ(timeline.turns[0].note, "memory is short");
  EXPECT_THAT(timeline.turns[2].note, testing::EndsWith("é [...]"));
  EXPECT_EQ(calls, "prpf");
}

TEST_F(Recording, SumsMemoryAndKeepsOnlyChanges) {
  const StepId a = add("a"), b = add("b");
  running(1, {{a, 0}, {b, 0}}, 30);
  running(2, {{a, 0}, {b, 0}}, 30);
  running(3, {{a, 0}, {b, 0}}, 10);
  ends(4, a, State::ran);
  const Timeline timeline = recorder.timeline(graph);
  using testing::FieldsAre;
  EXPECT_THAT(timeline.memory, ElementsAre(FieldsAre(1, 60), FieldsAre(3, 20)));
  EXPECT_EQ(timeline.turns[0].memory, 30U);
}

TEST_F(Recording, OnlyAnEqualStepWithAnEqualResultIsShared) {
  const StepId a = add("a"), twin = add("a"), other_headers = add("a"), other_command = add("b");
  const StepId check = add("check", {a}), twin_check = add("check", {twin});
  const StepId other_check = add("check", {other_headers});
  runs(a, 0, 1);
  ends(1, twin, State::cached);
  ends(1, other_headers, State::cached, {{"older"}});
  ends(1, other_command, State::cached);
  runs(check, 1, 2, {});
  ends(2, twin_check, State::cached, {});
  ends(2, other_check, State::cached, {});
  EXPECT_THAT(turns(), ElementsAre("a ran 0-1 on 0", "a shared from 0", "a cached", "b cached",
                                   "check ran 1-2 on 0", "check shared from 4", "check cached"));
}

TEST_F(Recording, TheCriticalPathRunsThroughSharedSteps) {
  const StepId slow = add("slow"), twin = add("slow"), quick = add("quick");
  const StepId link = add("link", {quick, twin}), check = add("check"), lone = add("lone");
  graph[check].after = {link};
  runs(slow, 0, 5);
  ends(5, twin, State::cached);
  runs(quick, 5, 6);
  runs(link, 6, 7);
  runs(check, 7, 8);
  runs(lone, 8, 14);
  EXPECT_THAT(recorder.timeline(graph).critical_path, ElementsAre(0, 3, 4));
}

TEST_F(Recording, FollowsTheRealScheduler) {
  for (const char* name : {"a", "a", "b"}) {
    graph[add(name)].action = [](const fs::path&) { return std::string(); };
  }
  StepCache cache(dir / "cache");
  ASSERT_TRUE(Scheduler(graph, cache, {.jobs = 1}, recorder).run());
  EXPECT_THAT(turns(), ElementsAre("a ran 0-0 on 0", "a shared from 0", "b ran 0-0 on 0"));
}

constexpr const char* kAwkward = "caf\xc3\xa9 \"'\\\n</script><!-- @SCRIPT@ @DATA@ \xff";
constexpr const char* kAwkwardAsUtf8 = "café \"'\\\n</script><!-- @SCRIPT@ @DATA@ \uFFFD";

TEST_F(Recording, UsersTextStaysTextInThePage) {
  runs(add(kAwkward), 0, 1);
  const std::string page = timings_page(
      recorder.timeline(graph),
      {.projects = {kAwkward}, .fallbacks = {{.cell = "v0", .unit = "a", .reason = kAwkward}}});
  const std::string_view opening = R"(type="application/json">)";
  const size_t start = page.find(opening) + opening.size();
  const Value data = parse_json(page.substr(start, page.find('<', start) - start), "page");
  EXPECT_THAT(data.find("texts").strings(), testing::Contains(kAwkwardAsUtf8));
  EXPECT_THAT(data.find("build").find("projects").strings(), ElementsAre(kAwkwardAsUtf8));
  EXPECT_EQ(data.find("build").find("fallbacks").items().at(0).find("reason").string(),
            kAwkwardAsUtf8);
}

TEST_F(Recording, TheTraceHasASliceForEachTurnThatHeldACore) {
  const StepId a = add(kAwkward), twin = add(kAwkward);
  running(1.5, {{a, 1}}, 4096);
  ends(3.25, a, State::ran);
  ends(3.25, twin, State::cached);
  Strings events;
  const Value trace = parse_json(timings_trace(recorder.timeline(graph), 4), "trace");
  for (const Value& event : trace.find("traceEvents").items()) {
    const std::string phase = event.find("ph").string();
    if (phase == "M") continue;
    const Value amount = phase == "C" ? event.find("args").find("bytes") : event.find("dur");
    events.push_back(fmt::format("{} {} {}", event.find("name").string(),
                                 event.find("ts").integer(), amount.integer()));
  }
  EXPECT_THAT(
      events,
      ElementsAre("setup 0 1000000", "steps 1000000 2250000", "output 3250000 750000",
                  fmt::format("cc {} 1000000 2250000", kAwkwardAsUtf8), "memory 1500000 4096"));
}

}  // namespace
}  // namespace km
