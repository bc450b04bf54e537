// Commands as other build systems write them, compiled with no project, by the real compiler.
#include <thread>

#include "compile/compile.hpp"
#include "support.hpp"

namespace km {
namespace {

// The flags that setuptools and CMake give g++ for a Python extension.
constexpr const char* kSetuptools =
    "-Wsign-compare -DNDEBUG -fwrapv -O2 -Wall -fstack-protector-strong -Wformat "
    "-Werror=format-security -fPIC -I_src/include -DWIDTH=4 -std=c++17";
constexpr const char* kCmake =
    "-DWIDTH=4 -Dprobe_EXPORTS -I_src/include -O3 -DNDEBUG -std=gnu++17 -fPIC";

class ForeignCommand : public WithFolder, public Observer {
 protected:
  void SetUp() override {
    write_file(dir / "src/include/scale.h", "constexpr int kScale = 3;\n");
    write_file(dir / "src/k.cpp", "#include <scale.h>\nint f() { return kScale * WIDTH; }\n");
    fs::create_directory_symlink(dir / "src", dir / "_src");
    // A file as new as a step may have changed while that ran.
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
  }

  static Invocation command(const std::string& flags) {
    return {Language::cxx, {"g++"}, parse_flags(split(flags, " ")), "_src/k.cpp"};
  }

  std::string by_kernmill(const std::string& flags) {
    const Step blank{.unit = "k.cpp", .env = env, .paths = {{{"_src", dir / "src"}}}};
    Graph graph;
    const Output object = add_compiles(
        graph, {{.command = command(flags), .blank = blank, .notes = &notes}}, cache, {})[0];
    compiles = 0;
    Scheduler scheduler(graph, cache, {}, *this);
    EXPECT_TRUE(scheduler.run() && scheduler.restore(object, dir / "ours.o"));
    return read_file(dir / "ours.o");
  }

  std::string by_compiler(const std::string& flags) {
    const Strings argv = command(flags).with({"-c", "_src/k.cpp", "-o", "plain.o"});
    EXPECT_TRUE(run({.argv = argv, .env = env, .cwd = dir}).ok());
    return read_file(dir / "plain.o");
  }

  void finished(const Step& step, const Outcome& outcome) override {
    compiles += step.kind == "cxx" && outcome.state == Outcome::State::ran ? 1 : 0;
  }

  Environment env{{"PATH", get_env("PATH")}};
  StepCache cache{dir / "cache"};
  CompileNotes notes;
  int compiles = 0;
};

TEST_F(ForeignCommand, GivesTheCompilersObjectAndIsCached) {
  for (const std::string flags : {kSetuptools, kCmake}) {
    EXPECT_EQ(by_kernmill(flags), by_compiler(flags));
    EXPECT_EQ(compiles, 1);
    EXPECT_EQ(by_kernmill("-DUNUSED " + flags), by_compiler(flags));
    EXPECT_EQ(compiles, 0);
    const std::string wider = replace_all(flags, "WIDTH=4", "WIDTH=5");
    EXPECT_EQ(by_kernmill(wider), by_compiler(wider));
    EXPECT_NE(by_compiler(wider), by_compiler(flags));
  }
  EXPECT_THAT(notes.fallbacks, IsEmpty());
}

TEST_F(ForeignCommand, RunsAsItIsIfItWritesMoreThanAnObject) {
  const std::string flags = std::string(kCmake) + " -MD -MT k.o -MF k.d";
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(by_kernmill(flags), by_compiler(flags));
    EXPECT_EQ(compiles, 1);
  }
  EXPECT_THAT(notes.fallbacks.at(0).reason, HasSubstr("`-MD`"));
}

}  // namespace
}  // namespace km
