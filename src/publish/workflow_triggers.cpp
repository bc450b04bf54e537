// What starts a workflow: its events, their filters, and what a caller passes.
#include "base/error.hpp"
#include "publish/workflow_parts.hpp"

namespace km::workflow {
namespace {

// A release event has the tag as its ref too. An input that names another ref wins.
constexpr const char* kEventTag =
    "!inputs.ref && github.ref_type == 'tag' && github.ref_name || ''";

// Its versions are then not those of the repository's tags.
bool borrows_releases(const WorkflowProject& project) {
  return !project.place.submodules.empty() && !project.names_tags;
}

// A called workflow gets only the secrets that it declares, unless the caller hands over all.
std::string declared_secrets(std::string_view jobs) {
  constexpr std::string_view kContext = " secrets.";
  const std::string text = replace_all(replace_all(jobs, "{", " "), "(", " ");
  Strings rows;
  for (size_t at = 0; (at = text.find(kContext, at)) != std::string::npos;) {
    at += kContext.size();
    std::string name;
    while (at < text.size() && is_word_char(text[at])) name += text[at++];
    if (!is_one_of(name, {"", "GITHUB_TOKEN"}))
      append_new(rows, {fmt::format("      {}:\n        required: false\n", name)});
  }
  return join(rows, "");
}

std::string path_filter(const Context& context) {
  const WorkflowProject& project = context.project;
  if (context.options.paths.empty()) return {};
  Strings patterns;
  for (const std::string& pattern : context.options.paths)
    append(patterns, pattern == "auto" ? project.place.paths : Strings{pattern});
  if (std::ranges::all_of(patterns, [](const auto& one) { return one.starts_with('!'); })) {
    throw InputError("--paths only excludes, so no change would be built",
                     "put `auto` first, which stands for the project's own files");
  }
  patterns.push_back(fmt::format(".github/workflows/{}-build.yml", project.name));
  if (context.options.install.empty())
    patterns.push_back(fmt::format("{}/kernmill-*", kWorkflowFolder));
  std::string rows;
  for (const std::string& pattern : patterns)
    rows += fmt::format("      - \"{}\"\n", inert(pattern, "--paths"));
  return rows;
}

Strings tag_filter(const Context& context) {
  const Strings& tags = !context.options.tags.empty()       ? context.options.tags
                        : borrows_releases(context.project) ? Strings{"v[0-9]*"}
                                                            : context.project.tags;
  for (const std::string& tag : tags) inert(tag, "a tag's pattern");
  return tags;
}

}  // namespace

std::string build_head(const Context& context, const Values& values, const std::string& jobs) {
  const Strings& named = context.options.branches;
  for (const std::string& branch : named) inert(branch, "--branches");
  return render("build",
                plus({{"BRANCHES", quoted_list(named.empty() ? Strings{"main", "master"} : named)},
                      {"PATHS", path_filter(context)},
                      {"SECRETS", declared_secrets(jobs)}},
                     values));
}

std::string release_head(const Context& context, const Values& values, const std::string& jobs) {
  Strings variants{"all"};
  append(variants, context.project.cuda_variants);
  const auto inputs = [&](bool form) {
    return render("release_inputs", plus({{"FORM", when(form)},
                                          {"CHOICE", form ? "choice" : "string"},
                                          {"CUDA_VARIANTS", quoted_list(variants)},
                                          {"DESTINATIONS", join(context.to, ", ")}},
                                         values));
  };
  return render("release",
                plus({{"DISPATCH_INPUTS", inputs(true)},
                      {"CALL_INPUTS", when(context.releases_on("call"), inputs(false))},
                      {"TAGS", context.releases_on("tag") ? quoted_list(tag_filter(context)) : ""},
                      {"ON_RELEASE", when(context.releases_on("release"))},
                      {"SECRETS", declared_secrets(jobs)}},
                     values));
}

Values event_values(const Context& context) {
  const WorkflowProject& project = context.project;
  const GitHubSettings& github = project.publish.github;
  const bool by_event = !context.options.release_on.empty();
  const bool borrows = borrows_releases(project);
  const bool own_tag = by_event && !borrows;
  std::string prefix;
  if (context.releases_on("release") && !borrows && !project.place.dir.empty()) {
    const std::string& tag = project.tags.front();
    prefix = inert(tag.substr(0, tag.find_first_of("[*")), "the project's tag", "'");
  }
  return {{"OR_EVENT_TAG", when(by_event, fmt::format(" || {}", kEventTag))},
          {"OWN_TAG", when(own_tag, kEventTag)},
          {"FOR_TAG", when(own_tag, " --for-tag \"$EVENT_TAG\"")},
          {"RELEASE_PREFIX", prefix},
          {"NEEDS_TAG", when(borrows && context.sends_to("github") && github.repository.empty() &&
                             github.tag.empty())}};
}

}  // namespace km::workflow
