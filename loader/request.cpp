#include "loader/request.hpp"

#include <map>

#include "base/error.hpp"
#include "base/utf8.hpp"
#include "formats/gpu_support.hpp"
#include "formats/kernel_name.hpp"
#include "formats/variant.hpp"

namespace km::loader {
namespace {

struct Setting {
  const std::string& key;
  const std::string& text;

  [[noreturn]] void fail(std::string_view example) const {
    throw InputError(fmt::format("`{}` cannot be \"{}\"", key, printable(text)),
                     fmt::format("write {}", example));
  }

  bool flag() const {
    if (!is_one_of(text, {"true", "false", "1", "0"})) fail("true or false");
    return is_one_of(text, {"true", "1"});
  }

  uint64_t number(uint64_t least, uint64_t most) const {
    const auto value = parse_number(text);
    if (!value || *value < least || *value > most)
      fail(fmt::format("a whole number from {} to {}", least, most));
    return *value;
  }

  // Also as Torch prints its own: "2.12.0+cu130".
  Version version(std::string_view example) const {
    const auto value = parse_cuda_version(text.substr(0, text.find('+')));
    if (!value || value->size() < 2) fail(example);
    return *value;
  }

  Stated<Version> version_or_none(std::string_view example) const {
    return {true, text == "none" ? std::nullopt : std::optional(version(example))};
  }

  Stated<Version> driver() const {
    const auto number = Version::parse(text);
    if (number && number->major() >= 100) return {true, cuda_of_driver(number->major())};
    return version_or_none("its version, like 580, or the CUDA that it serves, like 13.0");
  }

  Stated<Arch> gpu() const {
    const auto arch = Arch::parse(text);
    if (!arch && text != "none") fail("a compute capability, like 9.0, or none");
    return {true, arch ? std::optional(Arch{arch->number}) : std::nullopt};
  }

  std::string backend() const {
    const auto claims = variant_claims(fmt::format("torch20-{}-x86_64-linux", text));
    if (text != "cuda" && (!claims || claims->backend == "cuda"))
      fail("cpu, cuda, or another as variants name it, like rocm71");
    return text;
  }

  Strings trusted() const {
    if (is_one_of(text, {"true", "false", "1", "0"})) return flag() ? Strings{"true"} : Strings();
    Strings repositories = split(text, ", ");
    if (!std::ranges::all_of(repositories, is_repository_id))
      fail("true, or repositories as owner/name, divided by commas");
    return repositories;
  }

  std::string secret() const {
    if (std::ranges::any_of(trim(text), is_control))
      throw InputError(fmt::format("`{}` has a line break or a control character", key));
    return std::string(trim(text));
  }

  std::string one_of(const Strings& choices) const {
    if (!contains(choices, text)) fail(join(choices, " or "));
    return text;
  }
};

using Setter = void (*)(Request&, const Setting&);

const std::map<std::string, Setter>& setters() {
  using R = Request&;
  using S = const Setting&;
  static const std::map<std::string, Setter> table{
      {"version", [](R r, S s) { r.version = s.number(0, 1'000'000); }},
      {"revision", [](R r, S s) { r.revision = s.text; }},
      {"lock", [](R r, S s) { r.lock = s.text; }},
      {"backend", [](R r, S s) { r.backend = s.backend(); }},
      {"device", [](R r, S s) { r.device = static_cast<int>(s.number(0, 4096)); }},
      {"variant", [](R r, S s) { r.variant = s.text; }},
      {"library", [](R r, S s) { r.library = s.text; }},
      {"python", [](R r, S s) { r.python = s.flag(); }},
      {"check_arch", [](R r, S s) { r.check_arch = s.flag(); }},
      {"require_digests", [](R r, S s) { r.require_digests = s.flag(); }},
      {"torch", [](R r, S s) { r.torch = s.version_or_none("it like 2.12, or none"); }},
      {"torch_abi",
       [](R r, S s) {
         r.torch_abi =
             s.one_of({"cxx11", "cxx98"}) == "cxx11" ? StringAbi::cxx11 : StringAbi::cxx98;
       }},
      {"tvm_ffi", [](R r, S s) { r.tvm_ffi = s.version_or_none("it like 0.1, or none"); }},
      {"cuda", [](R r, S s) { r.cuda = s.version("it like 12.8").series(); }},
      {"gpu", [](R r, S s) { r.gpu = s.gpu(); }},
      {"driver", [](R r, S s) { r.driver = s.driver(); }},
      {"glibc", [](R r, S s) { r.glibc = s.version("it like 2.28"); }},
      {"cpu", [](R r, S s) { r.cpu = s.one_of(known_cpus()); }},
      {"trust_remote_code", [](R r, S s) { r.trusted = s.trusted(); }},
      {"offline", [](R r, S s) { r.offline = s.flag(); }},
      {"cache", [](R r, S s) { r.cache = s.text; }},
      {"token", [](R r, S s) { r.token = s.secret(); }},
      {"jobs", [](R r, S s) { r.jobs = s.number(1, 64); }},
      {"tvm_ffi_library", [](R r, S s) { r.tvm_ffi_library = s.text; }},
      {"quiet", [](R r, S s) { r.quiet = s.flag(); }},
  };
  return table;
}

}  // namespace

void Request::set(const std::string& key, const std::string& value) {
  if (const auto found = setters().find(key); found != setters().end())
    return found->second(*this, {key, value});
  Strings keys;
  for (const auto& [known, setter] : setters()) keys.push_back(known);
  throw InputError(fmt::format("there is no option `{}`", printable(key)), suggest(key, keys));
}

}  // namespace km::loader
