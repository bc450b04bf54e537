#include "dropin/orders.hpp"

#include <fcntl.h>

#include "formats/document.hpp"

namespace km {
namespace {

// By `Event`. data/dropin/stand_in_torch.py writes the last.
constexpr std::array<std::string_view, 7> kEventNames{"link",     "archs", "cpu",  "cpu-of-probe",
                                                      "standard", "ahead", "torch"};

}  // namespace

std::string Orders::json() const {
  Value variables = Value::table();
  for (const auto& [name, value] : secrets) variables.set(name, value);
  return to_json(Value::table()
                     .set("cc", cc)
                     .set("cxx", cxx)
                     .set("nvcc", nvcc)
                     .set("runtime", runtime)
                     .set("project", project)
                     .set("archs", to_strings(archs))
                     .set("known", to_strings(known))
                     .set("standard", standard)
                     .set("archs_named", archs_named)
                     .set("plain", plain)
                     .set("secrets", variables));
}

Orders Orders::parse(std::string_view json) {
  const Value table = parse_json(json, kOrdersVariable);
  Orders orders{.cc = table.find("cc").string(),
                .cxx = table.find("cxx").string(),
                .nvcc = table.find("nvcc").string(),
                .runtime = table.find("runtime").string(),
                .project = table.find("project").string(),
                .archs = table.find("archs").archs(),
                .known = table.find("known").archs(),
                .standard = static_cast<int>(table.find("standard").integer()),
                .archs_named = table.find("archs_named").boolean_or(false),
                .plain = table.find("plain").boolean_or(false)};
  for (const Value& secret : table.find("secrets").entries())
    orders.secrets[secret.key()] = secret.string();
  return orders;
}

// One write keeps the line whole among those of others.
void tell_ledger(Event event, const std::string& subject, const std::string& detail) {
  const fs::path path = get_env(kLedgerVariable);
  const Fd file(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (!file) throw_errno("open", path);
  write_all(file,
            fmt::format("{}\t{}\t{}\n", kEventNames.at(static_cast<size_t>(event)), subject,
                        replace_all(detail, "\n", "\v")),
            path);
}

Ledger::Ledger(std::string_view text) {
  for (const std::string_view line : lines(text)) {
    const Strings fields = split(line, "\t");
    if (fields.size() < 2) continue;
    const size_t event = std::ranges::find(kEventNames, fields[0]) - kEventNames.begin();
    if (event < events_.size())
      events_[event][fields[1]] = fields.size() > 2 ? replace_all(fields[2], "\v", "\n") : "";
  }
}

const std::map<std::string, std::string>& Ledger::of(Event event) const {
  return events_.at(static_cast<size_t>(event));
}

}  // namespace km
