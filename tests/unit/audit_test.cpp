#include "audit/audit.hpp"

#include <random>

#include "audit/checks.hpp"
#include "audit/known_libraries.hpp"
#include "formats/gpu_support.hpp"
#include "objects/device_code.hpp"
#include "objects/pe.hpp"
#include "pypack/python_source.hpp"
#include "support.hpp"

namespace km {
namespace {

TEST(Elf, ReadsVersionedImportsAndSurvivesDamage) {
  const std::string self = read_file("/proc/self/exe");
  const auto imports = parse_elf(self, "self").imports;
  // Not __cxa_throw, which AddressSanitizer takes over.
  const auto found = std::ranges::find(imports, "__cxa_begin_catch", &ElfSymbol::name);
  ASSERT_NE(found, imports.end());
  EXPECT_EQ(found->version, "CXXABI_1.3");
  EXPECT_THAT(error_of([&] { parse_elf(self.substr(0, 5000), "cut"); }),
              HasSubstr("cut is damaged"));

  // The program headers are at the start.
  std::mt19937 random(1);
  int refused = 0;
  std::string bytes = self;
  for (int round = 0; round < 300; ++round) {
    bytes.replace(0, 1000, self, 0, 1000);
    for (int i = 0; i < 5; ++i) bytes[random() % 1000] = static_cast<char>(random());
    refused += error_of([&] { parse_elf(bytes, "x"); }) == "no error" ? 0 : 1;
  }
  EXPECT_GT(refused, 20);
  EXPECT_LT(refused, 280);
}

template <class T>
void put(std::string& bytes, size_t at, T value) {
  std::memcpy(bytes.data() + at, &value, sizeof value);
}

TEST(FatbinReader, SurvivesDamage) {
  std::string good = std::string(80, '\0') + ".entry k(\n" + std::string(6, '\0');
  put<uint64_t>(good, 0, 0x00100001ba55ed50);
  put<uint64_t>(good, 8, 80);
  put<uint16_t>(good, 16, 1);
  put<uint32_t>(good, 20, 64);
  put<uint64_t>(good, 24, 16);
  put<uint32_t>(good, 40, 8 << 16 | 7);
  put<uint32_t>(good, 44, 90);
  const DeviceCodeFacts facts = describe_device_code(parse_fatbin(good, "good").at(0));
  EXPECT_THAT(facts.kernels, ElementsAre("k"));
  EXPECT_EQ(facts.toolkit, Version(12, 8));

  std::mt19937 random(2);
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string bytes = good;
    for (int i = 0; i < 3; ++i) bytes[random() % bytes.size()] = static_cast<char>(random());
    refused += error_of([&] {
                 for (const auto& entry : parse_fatbin(bytes, "x")) describe_device_code(entry);
               }) == "no error"
                   ? 0
                   : 1;
  }
  EXPECT_GT(refused, 200);
  EXPECT_LT(refused, 1900);
}

TEST(Manylinux, KnowsEachPolicysLimits) {
  const Policy policy = Policy::at({2, 28}, "x86_64").value();
  for (const char* version : {"GLIBC_2.28", "GLIBCXX_3.4.24", "CXXABI_1.3.11", "CXXABI_TM_1",
                              "GCC_7.0.0", "libcudart.so.13"})
    EXPECT_TRUE(policy.offers(version)) << version;
  for (const char* version : {"GLIBC_2.29", "GLIBC_PRIVATE", "GLIBC_ABI_DT_RELR", "GLIBCXX_3.4.25",
                              "CXXABI_1.3.13", "GCC_12.0.0"})
    EXPECT_FALSE(policy.offers(version)) << version;
  EXPECT_TRUE(Policy::at({2, 30}, "x86_64")->offers("GLIBC_2.30"));
  EXPECT_FALSE(Policy::at({2, 30}, "x86_64")->offers("GLIBCXX_3.4.26"));
  EXPECT_TRUE(Policy::at({2, 17}, "aarch64")->offers("GLIBC_2.18"));
  EXPECT_FALSE(Policy::at({2, 12}, "aarch64"));
}

Strings torch_of(const char* file, const Strings& requirements) {
  CoreMetadata metadata;
  for (const std::string& text : requirements) metadata.add("Requires-Dist", text);
  const Claims claims = wheel_claims(WheelName::parse(file).value(), metadata);
  Strings all = to_strings(claimed_torch(
      claims, {*Version::parse("2.9.0"), *Version::parse("2.10.0"), *Version::parse("2.11.0")}));
  if (claims.cuda) all.push_back("cu" + claims.cuda->str());
  return all;
}

TEST(Claims, ComeFromLabelsAndRequirements) {
  const char* plain = "k-1-cp312-cp312-linux_x86_64.whl";
  EXPECT_THAT(torch_of("k-1+cu128torch2.11.0-cp312-cp312-linux_x86_64.whl", {"torch>=2.9"}),
              ElementsAre("2.11.0", "cu12.8"));
  EXPECT_THAT(torch_of("k-1+cu12torch2.8cxx11abiTRUE-cp312-cp312-linux_x86_64.whl", {}),
              ElementsAre("2.8.0", "cu12"));
  EXPECT_THAT(torch_of("k-1+pt25cu121-cp312-cp312-linux_x86_64.whl", {}),
              ElementsAre("2.5.0", "cu12.1"));
  EXPECT_THAT(torch_of("k-1.dev1+git0cu1pt9a-cp312-cp312-linux_x86_64.whl", {}), IsEmpty());
  EXPECT_THAT(torch_of(plain, {"torch>=2.9.1"}), ElementsAre("2.9.1", "2.10.0", "2.11.0"));
  EXPECT_THAT(torch_of(plain, {"torch==2.10.0+cu126"}), ElementsAre("2.10.0", "cu12.6"));
  EXPECT_THAT(torch_of(plain, {"torch==2.9.*; platform_machine == 'aarch64'", "Torch~=2.10.0"}),
              ElementsAre("2.10.0"));
  EXPECT_THAT(torch_of(plain, {"torch", "torchvision==0.26.0"}), IsEmpty());
}

TEST(Claims, ComeFromEveryKindOfVariantName) {
  EXPECT_EQ(variant_claims("torch213-cu130-x86_64-windows")->os, "windows");
  EXPECT_EQ(variant_claims("torch-stable-abi210-rocm71-x86_64-linux")->stable_abi, Version(2, 10));
  EXPECT_EQ(variant_claims("tvm-ffi01-cu126-aarch64-linux")->cuda, Version(12, 6));
  EXPECT_EQ(variant_claims("torch-universal")->os, "any");
  for (const char* name : {"torch-ext", "torch213-cxx11-cu-x86_64-linux",
                           "torch213-fast-cpu-x86_64-linux", "build", ""})
    EXPECT_FALSE(variant_claims(name)) << name;
}

TEST(Symbols, AreSortedWithoutDemangling) {
  for (const char* name :
       {"_ZN2at5emptyEv", "_ZNK2at6Tensor4itemEv", "_ZTVN5torch8autograd4NodeE", "?f@c10@@YAXXZ"})
    EXPECT_TRUE(is_torch_cxx(name)) << name;
  for (const char* name : {"_Z4mineRN2at6TensorE", "_ZN4atom1fEv", "?f@@YAXVTensor@at@@@Z"})
    EXPECT_FALSE(is_torch_cxx(name)) << name;
  EXPECT_EQ(string_abi_of("_ZN3c101fEPKcS1_RKSs"), StringAbi::cxx98);
  EXPECT_EQ(string_abi_of("_ZN3c103strB5cxx11Ev"), StringAbi::cxx11);
  EXPECT_EQ(string_abi_of("_ZN3c106useSseEv"), StringAbi::unknown);
  EXPECT_EQ(msvc_name("??1Error@c10@@UEAA@XZ"), "c10::Error::~Error");
  EXPECT_EQ(library_of_symbol("cublasLtMatmul")->stem, "cublaslt");
  EXPECT_EQ(library_of_symbol("cuda_add"), nullptr);
  EXPECT_EQ(cuda_major_of("nvrtc64_120_0.dll"), 12);
  EXPECT_EQ(cuda_major_of("libcufft.so.11"), 12);
  EXPECT_EQ(cuda_major_of("libcusparse.so.12"), std::nullopt);
}

TEST(GpuCoverage, PtxNeedsADriverAsNewAsItself) {
  Artifact artifact;
  Binary& binary = artifact.binaries.emplace_back();
  binary.elf.needed = {"libcudart.so.12"};
  binary.device.groups[{.machine_code = {{80}}, .ptx = {{{80}, {8, 8}}}}].count = 1;
  const auto verdict = [&](int gpu, int driver) {
    Findings findings;
    check_gpus(artifact, {.gpus = {Arch{gpu}}, .driver = driver}, findings);
    return findings.empty() ? "runs" : findings[0].message;
  };
  EXPECT_EQ(verdict(86, 525), "runs");
  EXPECT_THAT(verdict(86, 520), HasSubstr("needs driver 525"));
  EXPECT_THAT(verdict(100, 570), HasSubstr("needs driver 575"));
  EXPECT_EQ(verdict(100, 575), "runs");
  binary.device.groups = {{{.machine_code = {{80}, {100}}, .zstd = true}, {.count = 1}}};
  EXPECT_THAT(verdict(80, 535), HasSubstr("needs driver 550"));
  EXPECT_THAT(verdict(100, 560), HasSubstr("which needs driver 570"));
  EXPECT_EQ(cuda_of_ptx({9, 2}), Version(13, 2));
}

TEST(GpuCoverage, WhatIsNewerThanTheTableIsNeverSaidToRun) {
  Artifact artifact;
  auto& groups = artifact.binaries.emplace_back().device.groups;
  const auto verdict = [&](int gpu, int driver, std::optional<Version> serves = {}) {
    Findings findings;
    check_gpus(artifact, {.gpus = {Arch{gpu}}, .driver = driver, .driver_cuda = serves}, findings);
    return findings.empty() ? "runs" : findings[0].code;
  };
  groups = {{{.ptx = {{{80}, {9, 3}}}}, {.count = 1}}};
  EXPECT_EQ(verdict(90, 595), "driver-too-old");
  EXPECT_EQ(verdict(90, 610), "runs");
  EXPECT_EQ(verdict(290, 610), "driver-too-old");
  EXPECT_EQ(verdict(290, 9000), "driver-unknown");
  groups = {{{.ptx = {{{80}, {40, 2}}}}, {.count = 1}}};
  EXPECT_EQ(verdict(90, 620), "driver-too-old");
  EXPECT_EQ(verdict(90, 9000), "driver-unknown");
  EXPECT_EQ(verdict(90, 9000, Version(44, 1)), "driver-too-old");
  EXPECT_EQ(verdict(90, 9000, Version(44, 2)), "runs");
}

TEST(GpuCoverage, AJetsonSharesNoMachineCode) {
  EXPECT_FALSE(any_runs({{80}, {86}}, {87}));
  EXPECT_FALSE(any_runs({{87}}, {89}));
  EXPECT_FALSE(any_runs({{100, 'f', true}}, {101}));
  EXPECT_TRUE(any_runs({{80, 0, true}}, {87}));
  EXPECT_TRUE(any_runs({{87}}, {87}));
}

TEST(PythonSource, FindsImportsAndCalls) {
  const PythonSource source = scan_python(
      "import a.b as c, d\n'''\nimport no\n'''\ntry:\n  from e import (f,\n g)\nfrom . import h; x "
      "= f(r'no') + g.h('a::b', 1)\n");
  Strings found;
  for (const auto& [module, line, top_level] : source.imports)
    found.push_back(fmt::format("{} {} {}", module, line, top_level));
  EXPECT_THAT(found, ElementsAre("a.b 1 true", "d 1 true", "e 6 false", ".h 8 true"));
  ASSERT_EQ(source.calls.size(), 1);
  EXPECT_EQ(source.calls[0].function + " " + source.calls[0].argument, "g.h a::b");
}

}  // namespace
}  // namespace km
