#include "engine/admission.hpp"
#include "engine/diagnostics.hpp"
#include "engine/scheduler.hpp"
#include "support.hpp"

namespace km {
namespace {

using State = Outcome::State;

TEST(Admission, FitsStepsIntoTheBudget) {
  EXPECT_EQ(admit({{9, 6}}, {{10, 4}}, 4, 10), 0U);
  EXPECT_FALSE(admit({{9, 7}}, {{10, 4}}, 4, 10));
  EXPECT_FALSE(admit({{9, 1}}, {{10, 1}}, 1, 10));
  EXPECT_EQ(admit({{9, 99}}, {}, 4, 10), 0U);
}

TEST(Admission, SmallStepsPassALargeOneWithoutStarvingIt) {
  EXPECT_EQ(admit({{9, 7}, {1, 2}}, {{10, 4}}, 8, 10), 1U);
  EXPECT_FALSE(admit({{9, 7}, {1, 2}}, {{10, 4}, {1, 2}}, 8, 10));
}

TEST(Admission, AStepThatRanOutOfMemoryRunsAlone) {
  EXPECT_FALSE(admit({{9, 1, true}, {1, 1}}, {{10, 1}}, 8, 10));
  EXPECT_FALSE(admit({{9, 1}}, {{10, 1, true}}, 8, 10));
}

TEST(Diagnostics, ShowEachMessageOnce) {
  DiagnosticFilter filter;
  EXPECT_EQ(filter.fresh("a.cu(1): error: x\n  code\n\n1 error\n"),
            "a.cu(1): error: x\n  code\n\n1 error");
  EXPECT_EQ(filter.fresh("a.cu(1): error: x\n  other note\n\na.cu(2): error: y\n"),
            "a.cu(2): error: y");
  const Step step{.paths = {{{"_src", "/a b"}}}};
  EXPECT_EQ(step.paths.with_real_paths("_src/x.cu: my_src/y \"_src/z\""),
            "/a b/x.cu: my_src/y \"/a b/z\"");
}

class Engine : public WithFolder, public Observer {
 protected:
  StepId shell(const std::string& name, const std::string& script,
               const std::vector<StepId>& inputs = {}) {
    Step step{.kind = "sh",
              .unit = name,
              .argv = {"sh", "-c", script},
              .env = {{"PATH", get_env("PATH")}},
              .outputs = {"out"},
              .paths = {{{"_src", dir / "src"}}}};
    for (const StepId from : inputs)
      step.inputs.push_back({fmt::format("in{}", step.inputs.size()), Output{from}});
    return add_step(graph, std::move(step));
  }

  // Reads the first `h` in a/ or b/, as a preprocessor would.
  StepId search() {
    const StepId id = shell("search",
                            "for d in _src/a _sdk _src/b; do cat $d/h > out 2>/dev/null && echo "
                            "$d/h > found && break; done");
    graph[id].paths.mounts.push_back({"_sdk", dir / "sdk1", "one"});
    graph[id].inspect = [](const Step&, const fs::path& work, Exit&, const Trace&) {
      return Reads{split(read_file(work / "found"), "\n"), {"_src/a", "_sdk", "_src/b"}, {"h"}};
    };
    return id;
  }

  // Files must be older than the step that reads them, by the file system's coarse clock.
  void put(const std::string& path, std::string_view text) {
    write_file(dir / path, text);
    do {
      write_file(dir / "tick", "");
    } while (fs::last_write_time(dir / "tick") <=
             fs::last_write_time(dir / path) + std::chrono::milliseconds(10));
  }

  bool build(const RunOptions& options = {.jobs = 2}) {
    ran.clear();
    scheduler.emplace(graph, cache, options, *this);
    return scheduler->run();
  }

  std::string output(StepId id) {
    EXPECT_TRUE(scheduler->restore({id}, dir / "restored"));
    return read_file(dir / "restored");
  }

  void finished(const Step& step, const Outcome& outcome) override {
    if (outcome.state == State::ran) ran.push_back(step.unit);
  }
  void retrying(const Step& step, std::string_view reason) override {
    retries.push_back(fmt::format("{}: {}", step.unit, reason));
  }

  StepCache cache{dir / "cache"};
  Graph graph;
  std::optional<Scheduler> scheduler;
  Strings ran;
  Strings retries;
};

// Answers with what it was asked, and starts nothing.
struct EchoRunner : Runner {
  std::optional<ActionResult> run(const Action& action, const BlobStore& blobs, const fs::path& dir,
                                  Control& /*control*/) override {
    std::string text = action.argv.back();
    for (const Action::File& input : action.inputs) text += " " + blobs.read(input.digest).value();
    write_file(dir / action.outputs.at(0), text);
    return ActionResult{};
  }
};

TEST_F(Engine, AnotherRunnerGetsPlainActionsAndItsResultsAreCached) {
  const StepId last = shell("b", "second", {shell("a", "first")});
  EchoRunner runner;
  ASSERT_TRUE(build({.runner = &runner}));
  EXPECT_EQ(output(last), "second first");
  ASSERT_TRUE(build());
  EXPECT_THAT(ran, IsEmpty());
}

TEST_F(Engine, EqualStepsRunOnceAndEqualOutputStopsARebuild) {
  const StepId first = shell("first", "echo x > out");
  const StepId twin = shell("twin", "echo x > out");
  const StepId both = shell("both", "cat in0 in1 > out", {first, twin});
  ASSERT_TRUE(build());
  EXPECT_THAT(ran, ElementsAre("first", "both"));
  EXPECT_EQ(output(both), "x\nx\n");

  graph[first].argv.back() += " # reworded";
  ASSERT_TRUE(build());
  EXPECT_THAT(ran, ElementsAre("first"));
  EXPECT_THAT(scheduler->outcome(first).why, HasSubstr("reworded` is new"));
}

class Trials : public Engine {
 protected:
  // first -> (broken, slow) -> joined, which falls back to `instead`; then a step that uses it.
  StepId make_graph(const std::string& broken, const std::string& instead = "echo whole > out") {
    graph.clear();
    const StepId first = shell("first", "echo x > out");
    const StepId failing = shell("broken", broken, {first});
    const StepId slow = shell("slow", "cp in0 out", {first});
    const StepId joined = shell("joined", "cat in0 in1 > out", {failing, slow});
    for (const StepId id : {failing, slow, joined}) graph[id].trial = true;
    graph[failing].seconds = 1000;
    graph[joined].fallback = [this, instead](Graph&, const Step& cause, const std::string& log) {
      causes.push_back(cause.unit + ": " + log);
      return shell("instead", instead);
    };
    return shell("user", "cp in0 out", {joined});
  }

  int runs() const { return static_cast<int>(lines(read_file(dir / "runs")).size()); }
  std::string counted(const std::string& script) const {
    return fmt::format("echo run >> '{}'; {}", (dir / "runs").string(), script);
  }

  Strings causes;
};

TEST_F(Trials, AFailedOneIsReplacedAndWhatOnlyItNeededIsDropped) {
  const StepId user = make_graph("echo no; exit 1");
  ASSERT_TRUE(build({.jobs = 1}));
  EXPECT_THAT(causes, ElementsAre("broken: no\n"));
  EXPECT_THAT(ran, ElementsAre("first", "instead", "user"));
  EXPECT_EQ(output(user), "whole\n");
}

TEST_F(Trials, OneThatSucceedsNeedsNoFallback) {
  const StepId user = make_graph("echo cut > out");
  ASSERT_TRUE(build());
  EXPECT_THAT(causes, IsEmpty());
  EXPECT_EQ(output(user), "cut\nx\n");
}

TEST_F(Trials, AFailureIsRememberedButNeverForARealStep) {
  for (int i = 0; i < 2; ++i) {
    make_graph(counted("echo no; exit 1"));
    ASSERT_TRUE(build({.jobs = 1}));
  }
  EXPECT_EQ(runs(), 1);
  EXPECT_THAT(causes, ElementsAre("broken: no\n", "broken: no\n"));

  make_graph(counted("echo no; exit 1"));
  graph[1].trial = false;
  EXPECT_FALSE(build({.jobs = 1}));
  EXPECT_EQ(runs(), 2);
}

TEST_F(Trials, AFaultOfTheMachineIsNotRemembered) {
  for (int i = 0; i < 2; ++i) {
    make_graph(counted("echo No space left on device; exit 1"));
    ASSERT_TRUE(build({.jobs = 1}));
  }
  EXPECT_EQ(runs(), 2);
}

TEST_F(Trials, TheFallbacksFailureIsTheBuilds) {
  const StepId user = make_graph("exit 1", "exit 2");
  EXPECT_FALSE(build());
  EXPECT_EQ(scheduler->outcome(user).state, State::pending);
}

TEST_F(Trials, ALostOutputOfTheFallbackIsMadeAgain) {
  const StepId user = make_graph("exit 1");
  ASSERT_TRUE(build({.jobs = 1}));
  fs::remove_all(dir / "cache/v1/blobs");
  ASSERT_TRUE(scheduler->run());
  EXPECT_EQ(output(user), "whole\n");
  EXPECT_EQ(causes.size(), 1U);
}

TEST_F(Engine, TheLongestChainStartsFirst) {
  graph[shell("lone", "echo 1 > out")].seconds = 5;
  const StepId head = shell("head", "echo 2 > out");
  graph[shell("tail", "cp in0 out", {head})].seconds = 9;
  ASSERT_TRUE(build({.jobs = 1}));
  EXPECT_THAT(ran, ElementsAre("head", "tail", "lone"));
}

TEST_F(Engine, MeasuredTimeReplacesTheGuess) {
  const StepId quick = shell("quick", "echo 1 > out");
  const StepId slow = shell("slow", "echo 2 > out");
  graph[quick].seconds = 100;
  History history(cache.history_dir());
  history.set_cost(graph[quick], {.seconds = 1});
  history.set_cost(graph[slow], {.seconds = 2});
  history.save();
  ASSERT_TRUE(build({.jobs = 1}));
  EXPECT_THAT(ran, ElementsAre("slow", "quick"));
  EXPECT_GT(History(cache.history_dir()).cost(graph[slow])->memory, 0U);
}

TEST_F(Engine, AShadowingFileIsAMissAndGoingBackAHit) {
  put("src/b/h", "old");
  const StepId id = search();
  ASSERT_TRUE(build());
  put("src/a/h", "new");
  ASSERT_TRUE(build());
  EXPECT_EQ(output(id), "new");
  EXPECT_EQ(scheduler->outcome(id).why, "_src/a/h is new");
  fs::remove(dir / "src/a/h");
  ASSERT_TRUE(build());
  EXPECT_THAT(ran, IsEmpty());
  EXPECT_EQ(output(id), "old");
}

TEST_F(Engine, AnUnusedSdkMayBeSwappedUnlessItShadows) {
  put("src/b/h", "own");
  put("sdk2/other", "");
  put("sdk3/h", "sdk");
  const StepId id = search();
  ASSERT_TRUE(build());
  graph[id].paths.mounts[1] = {"_sdk", dir / "sdk2", "two"};
  ASSERT_TRUE(build());
  EXPECT_THAT(ran, IsEmpty());
  graph[id].paths.mounts[1] = {"_sdk", dir / "sdk3", "three"};
  ASSERT_TRUE(build());
  EXPECT_EQ(output(id), "sdk");
}

TEST_F(Engine, AFileEditedDuringItsStepIsNotRecorded) {
  put("src/b/h", "before");
  const StepId id = search();
  graph[id].argv.back() += "; printf after > _src/b/h";
  ASSERT_TRUE(build());
  EXPECT_EQ(output(id), "before");
  ASSERT_TRUE(build());
  EXPECT_EQ(output(id), "after");
}

TEST_F(Engine, ADamagedBlobIsRemadeWhenItIsNeeded) {
  const StepId source = shell("source", "echo x > out");
  const StepId middle = shell("middle", "cat in0 in0 > out", {source});
  ASSERT_TRUE(build());
  for (const std::string& blob : list_files(dir / "cache/v1/blobs"))
    write_file(dir / "cache/v1/blobs" / blob, "junk");
  const StepId last = shell("last", "cat in0 in0 > out", {middle});
  ASSERT_TRUE(build());
  EXPECT_THAT(ran, ElementsAre("source", "middle", "last"));
  EXPECT_EQ(output(last), "x\nx\nx\nx\n");
}

TEST_F(Engine, AFailureStopsTheBuildUnlessItKeepsGoing) {
  const StepId bad = shell("bad", "echo boom; touch out; exit 1");
  graph[bad].seconds = 9;
  shell("after", "cp in0 out", {bad});
  shell("other", "touch out");
  EXPECT_FALSE(build({.jobs = 1}));
  EXPECT_THAT(ran, IsEmpty());
  EXPECT_FALSE(build({.jobs = 1, .keep_going = true}));
  EXPECT_THAT(ran, ElementsAre("other"));
  EXPECT_EQ(scheduler->outcome(bad).result.log, "boom\n");
}

TEST_F(Engine, AKilledStepIsRetriedAloneAndOnlyOnce) {
  make_dirs(dir / "src");
  shell("once", "[ -e _src/tried ] || { touch _src/tried; kill -9 $$; }; touch out");
  ASSERT_TRUE(build());
  EXPECT_THAT(retries, ElementsAre("once: it ran out of memory, and will run alone"));
  const StepId always = shell("always", "kill -9 $$");
  EXPECT_FALSE(build());
  EXPECT_THAT(scheduler->outcome(always).result.log, HasSubstr("while running alone"));
}

TEST_F(Engine, StepsThatOutgrowTheBudgetAreThinnedOut) {
  make_dirs(dir / "src");
  // Each holds 40 MB until one of them has been stopped.
  const std::string hold =
      "python3 -c 'import os, time\nx = b\"x\" * 40_000_000\n"
      "for _ in range(600):\n if os.path.exists(\"_src/go\"): break\n time.sleep(0.05)'; touch out "
      "# ";
  for (const char* name : {"a", "b"}) {
    Step& step = graph[shell(name, hold + name)];
    step.env = current_environment();
    step.memory = 1;
  }
  struct Release : Observer {
    void retrying(const Step& step, std::string_view /*reason*/) override {
      stopped = step.unit;
      write_file(go, "");
    }
    fs::path go;
    std::string stopped;
  } release;
  release.go = dir / "src/go";
  EXPECT_TRUE(Scheduler(graph, cache, {.jobs = 2, .memory = 70'000'000}, release).run());
  EXPECT_EQ(release.stopped, "b");
}

TEST_F(Engine, TrimDropsTheLeastRecentlyUsed) {
  for (const char* name : {"old", "new"})
    shell(name, fmt::format("head -c 100000 /dev/urandom > out # {}", name));
  ASSERT_TRUE(build());
  const Graph both = graph;
  put("wait", "");
  graph = {both[1]};
  ASSERT_TRUE(build());
  EXPECT_GE(cache.trim(150'000), 100'000U);
  graph = both;
  ASSERT_TRUE(build());
  EXPECT_THAT(ran, ElementsAre("old"));
}

}  // namespace
}  // namespace km
