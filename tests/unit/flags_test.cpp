#include "compilers/flags.hpp"

#include "support.hpp"

namespace km {
namespace {

std::string first_with(uint64_t effects, const Strings& words) {
  return spelling_of(parse_flags(words), effects);
}

TEST(Flags, KeepTheirWordsAndOrder) {
  const Strings words{"-D", "A=-g", "-Xcompiler", "-g -O2", "-Iinc", "--odd", "7", "-t4", "-arch"};
  const Flags flags = parse_flags(words);
  EXPECT_EQ(words_of(flags), words);
  EXPECT_EQ(flags[0].value, "A=-g");
  EXPECT_EQ(with_effect(flags, kSearches).at(0).value, "inc");
  EXPECT_EQ(spelling_of(flags, kDebugs), "-Xcompiler -g -O2");
  EXPECT_EQ(spelling_of(flags, kThreads), "-t4");
}

TEST(Flags, TheLongestNameDecides) {
  EXPECT_EQ(first_with(kShowsCommand, {"-gencode", "arch=compute_80,code=sm_80", "-DX=-g"}), "");
  EXPECT_EQ(first_with(kDebugs, {"-g0", "-gdwarf-4"}), "-gdwarf-4");
  EXPECT_EQ(first_with(kThreads, {"-time", "-ftz=true", "--threads", "0"}), "--threads 0");
  EXPECT_EQ(first_with(kLibrary, {"-lineinfo", "-ldir=x", "-Wl,-l,m"}), "-Wl,-l,m");
  EXPECT_EQ(first_with(kShowsDefines, {"-dlto", "-dc", "-Werror=format-security", "-dD"}), "-dD");
}

TEST(Flags, ThoseThatNameFilesAreUntracked) {
  for (const char* flag : {"@more", "-Xcompiler=-O2,@more", "-Wa,@more", "--options-file=x",
                           "-fprofile-use", "-fprofile-use=x", "-MD", "-arch=native"}) {
    EXPECT_EQ(first_with(kUntracked, {"-O3", flag}), flag);
  }
  EXPECT_EQ(first_with(kUntracked, {"-DAT=@", "-Xptxas=-v", "-march=native", "--use_fast_math"}),
            "");
}

TEST(Flags, TheLinkersAreFoundHoweverTheyAreHandedOn) {
  for (const char* line : {"-Wl,-z,defs", "-z defs", "-Wl,-zdefs", "-Xlinker -z -Xlinker defs",
                           "-Wl,-O1,--no-undefined"}) {
    EXPECT_TRUE(has_effect(split(line, " "), kForbidsUndefined)) << line;
  }
  EXPECT_FALSE(has_effect({"-Wl,-z,undefs", "-Wl,-u,defs", "-ldefs"}, kForbidsUndefined));
  EXPECT_EQ(first_with(kWritesMap, {"-MD", "-Wl,-M"}), "-Wl,-M");
  EXPECT_EQ(first_with(kBindsSymbols, {"-Wl,-Bstatic", "-Wl,--dynamic-list-data"}),
            "-Wl,--dynamic-list-data");
}

TEST(Flags, TheLastOnRelocatableCodeCounts) {
  EXPECT_EQ(relocatable_flag(parse_flags({"-rdc=false", "-rdc", "true"})), "-rdc=true");
  EXPECT_EQ(relocatable_flag(parse_flags({"-dc", "--relocatable-device-code=false"})), "");
}

TEST(Flags, WideOnesAreThoseThatSomeCpusOfThePlatformCannotRun) {
  const auto wide = [](const Strings& words, const char* cpu) {
    return wide_cpu_flag(parse_flags(words), cpu);
  };
  EXPECT_EQ(wide({"-Xcompiler=-O2,-march=native"}, "x86_64"), "-march=native");
  EXPECT_EQ(wide({"-Xcompiler", "-Wall -mavx2"}, "x86_64"), "-mavx2");
  EXPECT_EQ(wide({"-msse2", "-mtune=native", "-arch=native"}, "x86_64"), "");
  EXPECT_EQ(wide({"-mcpu=neoverse-v2"}, "aarch64"), "-mcpu=neoverse-v2");
  EXPECT_EQ(wide({"-march=armv8.2-a+bf16"}, "aarch64"), "-march=armv8.2-a+bf16");
  EXPECT_EQ(wide({"-march=armv8-a", "-mcpu=native"}, "aarch64"), "");
}

}  // namespace
}  // namespace km
