// Three lists meet here: the archs that the toolkit has, those that a table or target lists, and
// those that the user wants. A project's own list says what its code is written for, so the user's
// only narrows it. Each wanted arch then counts as served, if the code that is built runs on that
// GPU, or as a gap. A gap in one cell is only a note; arch_coverage.hpp fails the plan if no cell
// fills it.
#include "plan/arch_choice.hpp"

namespace km {
namespace {

std::string arch_list(const Archs& archs) { return join(to_strings(archs), " "); }

// Of "sm_80", "compute_80" or "lto_80", in a list such as "[sm_80,compute_80]".
Archs codes_in(std::string_view list) {
  Archs archs;
  for (const std::string& word : split(list, ",[]\"'\\ ")) {
    if (auto arch = Arch::parse(word.substr(word.find('_') + 1))) {
      arch->ptx = word.starts_with("compute_");
      archs.push_back(*arch);
    }
  }
  return archs;
}

}  // namespace

std::string group_title(const BinarySpec& spec, const SourceGroup& group) {
  if (spec.in_variant) return fmt::format("[kernel.{}]", group.label);
  return &group == &spec.main() ? spec.name
                                : fmt::format("the group {} of {}", group.label, spec.name);
}

Archs archs_of_flags(const Strings& flags, const Archs& known) {
  Archs generated;
  Archs codes;
  std::string arch;
  for (const Flag& flag : with_effect(parse_flags(flags), kNamesArchs)) {
    if (flag.forwarded) continue;
    const std::string_view name = flag.name;
    const std::string& value = flag.value;
    if (is_one_of(name, {"-arch", "--gpu-architecture"})) {
      arch = value;
    } else if (is_one_of(name, {"-code", "--gpu-code"})) {
      append(codes, codes_in(value));
    } else if (const size_t at = value.find("code="); at != std::string::npos) {
      append(generated, codes_in(value.substr(at + 5, value.find("arch=", at) - at - 5)));
    }
  }
  // By itself, -arch gives machine code and PTX.
  if (codes.empty()) {
    codes = arch.starts_with("all") ? known : codes_in(arch);
    if (arch == "all-major")
      std::erase_if(codes,
                    [&](const Arch& one) { return one.number % 10 != 0 && one != known[0]; });
    if (!codes.empty()) codes.back().ptx = true;
  }
  append(generated, codes);
  return merge_archs(generated);
}

ArchChooser::ArchChooser(Cell& cell, const CudaSeries& toolkit, const Archs& wanted)
    : cell_(cell), toolkit_(toolkit), narrows_(!wanted.empty()), wanted_(supported(wanted)) {}

Archs ArchChooser::supported(Archs archs) {
  std::erase_if(archs, [&](const Arch& arch) {
    if (toolkit_.supports(arch)) return false;
    const std::string note = fmt::format("arch {} is left out: CUDA {} cannot compile for it",
                                         arch.str(), cell_.needs.cuda->str());
    append_new(cell_.notes, {note});
    append_new(cell_.gaps, {ArchGap{arch, note}});
    return true;
  });
  return archs;
}

bool ArchChooser::would_build(Archs archs) const {
  std::erase_if(archs, [&](const Arch& arch) { return !toolkit_.supports(arch); });
  const auto is_served = [&](const Arch& gpu) { return any_runs(archs, gpu); };
  return narrows_ ? std::ranges::any_of(wanted_, is_served) : !archs.empty();
}

// Flags go to nvcc as they are, so one that it would refuse cannot be left out.
Archs ArchChooser::named_by_flags(const Strings& flags, const Value& origin) const {
  Archs archs = archs_of_flags(flags, toolkit_.gpus());
  for (const Arch& arch : archs) {
    if (toolkit_.supports(arch)) continue;
    origin.fail(fmt::format("has a flag for the arch {}, which CUDA {} cannot compile for",
                            Arch{arch.number, arch.suffix}.str(), cell_.needs.cuda->str()),
                "list archs in place of the flag, or choose another toolkit with --cuda");
  }
  return archs;
}

void ArchChooser::account(const std::string& title, const Archs& listed, const Archs& built) {
  Archs missing;
  for (const Arch& gpu : wanted_) {
    if (!any_runs(built, gpu)) {
      missing.push_back(gpu);
      continue;
    }
    append_new(cell_.served, {gpu});
    const auto same = std::ranges::find(built, gpu.code(), &Arch::code);
    if (same != built.end() && (same->ptx || !gpu.ptx)) continue;
    append_new(cell_.notes,
               {fmt::format("arch {} is built as {} where the project lists its own", gpu.str(),
                            arch_list(narrow_archs(built, {Arch{gpu.number}})))});
  }
  if (missing.empty()) return;
  cell_.notes.push_back(fmt::format("{} has no code for {}: it is for {}", title,
                                    arch_list(missing),
                                    listed.empty() ? "the GPU that builds it" : arch_list(listed)));
  for (const Arch& arch : missing) cell_.gaps.push_back({arch, cell_.notes.back(), true});
}

std::optional<Archs> ArchChooser::choose(const BinarySpec& spec, const SourceGroup& group) {
  const bool is_part = !spec.in_variant && &group != &spec.main();
  Strings flags = is_part ? spec.main().nvcc_flags : Strings{};
  append(flags, group.nvcc_flags);
  Archs listed;
  Archs built;
  if (const auto& own = is_part && !group.archs ? spec.main().archs : group.archs) {
    listed = supported(*own);
    if (spec.in_variant) listed = select_archs(listed);
    if (listed.empty() && !spec.in_variant) return std::nullopt;
    if (listed.empty()) {
      group.origin.find("cuda-capabilities")
          .fail(fmt::format("has no arch that is built with CUDA {} ({})", cell_.needs.cuda->str(),
                            join(to_strings(toolkit_.gpus()), ", ")),
                "add one, set `cuda-minver` on this table, or bound the toolkit in [general.cuda]");
    }
    built = narrows_ ? narrow_archs(listed, wanted_) : listed;
  } else if (spec.in_variant || words_of(with_effect(parse_flags(flags), kNamesArchs)).empty()) {
    // As with Torch's builder, such flags replace a target's default list.
    built = narrows_ ? wanted_ : toolkit_.archs;
  }
  if (!has_cuda_files(group)) return built;
  Archs all = named_by_flags(flags, group.origin);
  append(listed, all);
  append(all, built);
  if (!is_part || !group.archs) {
    account(group_title(spec, group), merge_archs(listed), merge_archs(all));
    return built;
  }
  // It is meant for only some GPUs, so the others are no gap worth a note.
  bool serves = !narrows_;
  for (const Arch& gpu : wanted_) {
    if (any_runs(all, gpu)) {
      append_new(cell_.served, {gpu});
      serves = true;
    } else {
      cell_.gaps.push_back(
          {gpu, fmt::format("{} is for {}", group_title(spec, group), arch_list(listed)), true});
    }
  }
  return serves ? std::optional(built) : std::nullopt;
}

}  // namespace km
