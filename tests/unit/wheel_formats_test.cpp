#include "../fuzz/wheel_properties.hpp"
#include "audit/wheel_checks.hpp"
#include "base/hash.hpp"
#include "package/wheel_writer.hpp"
#include "support.hpp"

namespace km {
namespace {

template <class T>
std::string reprint(std::string_view text) {
  const auto value = T::parse(text);
  return value ? value->str() : "invalid";
}

TEST(PyVersion, IsNormalised) {
  EXPECT_EQ(reprint<PyVersion>(" V01.0-RC.01 "), "1.0rc1");
  EXPECT_EQ(reprint<PyVersion>("2!1.0alpha-3-4_dev"), "2!1.0a3.post4.dev0");
  EXPECT_EQ(reprint<PyVersion>("1.0+CU128-Torch_2.011"), "1.0+cu128.torch.2.11");
  for (const char* text :
       {"", "1.", "1..0", "1.0+", "1.0+a..b", "1.0+é", "1.0x", "1.0 rc1", "-1"}) {
    EXPECT_EQ(reprint<PyVersion>(text), "invalid") << text;
  }
}

TEST(PyVersion, Sorts) {
  const Strings rising = split(
      "1.0.dev1 1.0a1.dev1 1.0a1 1.0a1.post1 1.0b1 1.0rc1 1.0 1.0+cu128 1.0+cu90 1.0+cu90.1 1.0+9 "
      "1.0+100000000000000000000 1.0.post1.dev1 1.0.post1 1.0.1 1.10 1!0.1",
      " ");
  for (size_t i = 1; i < rising.size(); ++i) {
    EXPECT_TRUE(*PyVersion::parse(rising[i - 1]) < *PyVersion::parse(rising[i])) << rising[i];
  }
  EXPECT_TRUE(PyVersion::parse("1.0") == PyVersion::parse("1.0.0"));
}

TEST(SpecifierSet, ChoosesVersions) {
  const auto chosen = [](const char* text) {
    Strings versions = split("2.9.1 2.11rc1 2.11.0 2.11.0+cu128 2.11.post1 2.11.1 3.0", " ");
    std::erase_if(versions, [&](const std::string& version) {
      return !SpecifierSet::parse(text).value().contains(*PyVersion::parse(version));
    });
    return join(versions, " ");
  };
  EXPECT_EQ(chosen("==2.11"), "2.11.0 2.11.0+cu128");
  EXPECT_EQ(chosen("==2.11+cu128"), "2.11.0+cu128");
  EXPECT_EQ(chosen("!=2.11.*"), "2.9.1 3.0");
  EXPECT_EQ(chosen("<2.11"), "2.9.1");
  EXPECT_EQ(chosen("> 2.11, <3"), "2.11.1");
  EXPECT_EQ(chosen("~=2.9.0"), "2.9.1");
  for (const char* text : {"2.11", ">=2.*", "~=2", ">=2+cu128", "==2.0rc1.*", "=2"}) {
    EXPECT_EQ(reprint<SpecifierSet>(text), "invalid") << text;
  }
}

TEST(Requirement, IsReadAndPrinted) {
  EXPECT_EQ(reprint<Requirement>("a.B [x , y] (>= 1, <2) ;os.name=='posix'"),
            "a.B[x,y]>=1,<2; os_name == \"posix\"");
  EXPECT_EQ(reprint<Requirement>("a@file:///x;y ;extra=='A_b'"),
            "a @ file:///x;y ; extra == \"a-b\"");
  EXPECT_EQ(
      Requirement::parse("a;os_name=='a' or os_name=='b'")->when(Marker::for_extra("X")).str(),
      "a; (os_name == \"a\" or os_name == \"b\") and extra == \"x\"");
  for (const char* text : {"a b", "a[x", "-a", "a;", "a; os == 'x'", "a; os_name == '\nName: b'"}) {
    EXPECT_EQ(reprint<Requirement>(text), "invalid") << text;
  }
  EXPECT_EQ(reprint<Marker>(std::string(100'000, '(')), "invalid");
}

TEST(Marker, IsEvaluated) {
  auto environment = MarkerEnvironment::cpython("3.10", "aarch64");
  environment.extras = {"CU_128", "test"};
  const auto holds = [&](const char* text) { return Marker::parse(text)->evaluate(environment); };
  EXPECT_TRUE(holds("python_version > '3.9' and python_full_version == '3.10.*'"));
  EXPECT_TRUE(holds("os_name == 'posix' or os_name == 'nt' and platform_machine == 'x86_64'"));
  EXPECT_FALSE(holds("(os_name == 'posix' or os_name == 'nt') and platform_machine == 'x86_64'"));
  EXPECT_TRUE(holds("extra == 'cu-128' and extra == 'test' and 'cu.128' in extras"));
  EXPECT_FALSE(holds("extra != 'test' or 'test' in dependency_groups or 'test' not in extras"));
  EXPECT_TRUE(holds("'arch' in platform_machine and '3.11' > python_version"));
}

TEST(WheelName, IsReadAndPrinted) {
  const auto name = WheelName::parse("My.Pkg-1.0+CU128-2b-py3.py2-none-win32.any-cu_12.8.whl");
  ASSERT_TRUE(name);
  EXPECT_EQ(name->str(), "my_pkg-1.0+cu128-2b-py2.py3-none-any.win32-cu_12.8.whl");
  EXPECT_THAT(name->tags(),
              ElementsAre("py2-none-any", "py2-none-win32", "py3-none-any", "py3-none-win32"));
  EXPECT_EQ(WheelName::parse("a-1-py3-none-any-null.whl")->label, "null");
  for (const char* text : {"a-1-py3-none.whl", "a-b-1-py3-none-any.whl", "a-1--py3-none-any.whl",
                           "a-1-py3-none-any (1).whl", "a-1-py3-none-any.zip"}) {
    EXPECT_EQ(reprint<WheelName>(text), "invalid") << text;
  }
}

TEST(WheelName, KnowsWhichTagsGoTogether) {
  const auto installs = [](const std::string& tags) {
    return WheelName::parse("a-1-" + tags + ".whl")->is_installable();
  };
  for (const char* tags : {"py3-none-any", "cp310-abi3-win32", "cp314-cp314t-win32",
                           "cp311.cp312-cp312-win32", "pp310-pypy310_pp73-win32"}) {
    EXPECT_TRUE(installs(tags)) << tags;
  }
  for (const char* tags :
       {"py3-abi3-win32", "cp31-cp312-win32", "cp312-cp312-any", "py3-x-win32"}) {
    EXPECT_FALSE(installs(tags)) << tags;
  }
}

TEST(CoreMetadata, KeepsAValueInItsHeader) {
  CoreMetadata metadata;
  metadata.add("License", "one\n\nRequires-Dist: evil\rName: x").add("Name", "a").body = "Text\n";
  const CoreMetadata read = CoreMetadata::parse(metadata.str());
  EXPECT_EQ(read.get("license"), "one\n\nRequires-Dist: evil\nName: x");
  EXPECT_THAT(read.get_all("Name"), ElementsAre("a"));
  EXPECT_EQ(read.body, "Text\n");
  EXPECT_EQ(CoreMetadata::parse("A: 1\r\nno header\r\nB: 2").stray_line, 2);
}

TEST(CoreMetadata, ReplacesOneHeaderAndNothingElse) {
  EXPECT_EQ(replace_header("A:1\r\ntag: x\r\nB: 2\r\nTag: y\r\n\r\nTag: z", "Tag", {"p", "q"}),
            "A:1\r\nTag: p\r\nTag: q\r\nB: 2\r\n\r\nTag: z");
  EXPECT_EQ(replace_header("A: 1", "B", {"2"}), "A: 1\nB: 2\n");
  EXPECT_EQ(replace_header("A: 1\r\r", "B", {"2"}), "A: 1\rB: 2\n\r");
}

TEST(WheelRecord, QuotesPaths) {
  EXPECT_EQ((RecordRow{"a,\"b\"", record_hash(sha256("")), "0"}.str()),
            "\"a,\"\"b\"\"\",sha256=47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU,0\n");
  EXPECT_EQ(properties::reread_record("\"a\",b,1\r\n\r\nRECORD,,", 2), "a,b,1\nRECORD,,\n");
  EXPECT_THAT(error_of([] { RecordParser([](auto&) {}).feed("a,,\nb,c\n"); }),
              HasSubstr("line 2 has fewer than three fields"));
}

class WheelWriter : public WithFolder {
 protected:
  fs::path write(std::vector<WheelEntry> entries) {
    entries.push_back({.name = "a_b-1.0.dist-info/METADATA",
                       .text = "Metadata-Version: 2.4\nName: A.b\nVersion: 1.0\n"});
    return write_wheel(dir, *WheelName::parse("A.b-1.0-1-py2.py3-none-any.whl"), entries);
  }
};

TEST_F(WheelWriter, WritesWhatTheAuditPassesEvenOfZeros) {
  write_file(dir / "zeros", "");
  fs::resize_file(dir / "zeros", kPypiRatioFrom + 1);
  const fs::path path = write({{.name = "z/zeros", .source = dir / "zeros"}, {.name = "z/a,é"}});
  const ZipReader zip(path);
  Strings names;
  Strings digests;
  for (const ZipMember& member : zip.members()) {
    Sha256 hash;
    zip.read(member, [&](std::string_view piece) { hash.update(piece); });
    digests.push_back(hash.finish());
    names.push_back(member.name);
  }
  EXPECT_THAT(names, ElementsAre("z/a,é", "z/zeros", "a_b-1.0.dist-info/METADATA",
                                 "a_b-1.0.dist-info/WHEEL", "a_b-1.0.dist-info/RECORD"));
  Findings findings;
  check_wheel(path, zip, digests, findings);
  for (const Finding& finding : findings) ADD_FAILURE() << finding.message;
}

TEST_F(WheelWriter, RefusesPathsThatCannotBeInstalled) {
  EXPECT_THAT(error_of([&] { write({{"a/../../b"}}); }), HasSubstr("leaves its folder"));
  EXPECT_THAT(error_of([&] { write({{"a\nb"}}); }), HasSubstr("`a\\x0ab`"));
  EXPECT_THAT(error_of([&] { write({{"a"}, {"a.py"}, {"a/b"}}); }), HasSubstr("`a` twice"));
  EXPECT_THAT(error_of([&] { write({{"a_b-1.0.dist-info/RECORD"}}); }), HasSubstr("twice"));
  EXPECT_THAT(list_files(dir), Not(testing::Contains(HasSubstr(".whl"))));
}

}  // namespace
}  // namespace km
