#include "farm/parcel.hpp"

#include "base/embedded.hpp"
#include "farm/mirror.hpp"
#include "preload/guest.hpp"
#include "preload/notes.hpp"

namespace km::farm {
namespace {

constexpr const char* kGuest = "kernmill-guest.so";

std::string real_path(const std::string& path, const PathMap& mounts) {
  return path.starts_with('/') ? path : mounts.to_real(path);
}

}  // namespace

ActionResult Packer::observe(Action action, const fs::path& dir, Control& control) {
  action.traced = true;
  action.env[kNeedsVariable] = "1";
  action.memory = uint64_t{256} << 20;
  make_dirs(dir);
  std::optional<ActionResult> done = here_.run(action, cache_.blobs(), dir, control);
  fs::remove_all(dir);
  control.memory = 0;
  if (control.stop) throw Interrupted();
  if (!done) throw LostInput();
  return std::move(*done);
}

Trace Packer::greet(const Action& action, const fs::path& dir, Control& control) {
  Action greeting{.argv = {action.argv[0]}, .env = action.env, .paths = action.paths};
  append(greeting.argv, action.portable->greeting);
  Strings key = assignments(greeting.env);
  append(key, greeting.argv);
  key.push_back(real_path(action.argv[0], action.paths));
  const std::lock_guard lock(mutex_);
  if (!greetings_.contains(key)) {
    Trace trace = observe(std::move(greeting), dir, control).trace;
    greetings_[key] = std::move(trace);
  }
  return greetings_[key];
}

Trace Packer::rehearse(Action action, const fs::path& dir, Control& control) {
  const Portable& portable = *action.portable;
  if (portable.rehearsal.empty()) return {};
  append(action.argv, portable.rehearsal);
  for (Action::File& input : action.inputs) {
    if (portable.stand_ins.contains(input.name)) input.text = portable.stand_ins.at(input.name);
  }
  ActionResult done = observe(std::move(action), dir, control);
  if (!done.exit.ok()) throw Error("its files could not be listed");
  return std::move(done.trace);
}

// The libraries go into one folder, under the names that they were loaded by.
void Packer::add_programs(const Trace& trace, const PathMap& mounts, InputTree& tree) {
  std::map<std::string, std::string> hashes;
  const auto add = [&](const std::string& name, const std::string& path) {
    Blob content = file_blob(real_path(path, mounts), cache_.digests());
    if (hashes.try_emplace(name, content.digest.hash).first->second != content.digest.hash)
      throw Error("its programs load two versions of " + fs::path(path).filename().native());
    tree.add_file(name, std::move(content), true);
  };
  if (trace.loaders.empty()) throw Error("its program is linked statically");
  for (const std::string& path : trace.loaders) add(guest::kLoader, path);
  for (const fs::path path : trace.libraries) add(guest::kLibraries / path.filename(), path);
  tree.add_file(fs::path(guest::kLibraries) / kGuest, Blob::of(std::string(embedded("guest.so"))));
}

Blob Packer::stored_blob(const std::string& digest, const fs::path& dir) const {
  const std::optional<uint64_t> size = cache_.blobs().size_of(digest);
  if (!size) throw LostInput();
  return {{digest, *size}, {}, [&blobs = cache_.blobs(), digest, file = dir / digest] {
            if (!blobs.restore(digest, file)) throw LostInput();
            return file;
          }};
}

Encoder Packer::platform() const {
  Encoder properties;
  for (const auto& [name, value] : client_.settings().platform)
    properties.item(1, Encoder().text(1, name).text(2, value));
  return properties;
}

Encoder Packer::command(const Action& action) const {
  Encoder command;
  for (const char* word : guest::kStart) command.item(1, word);
  command.item(1, (action.argv[0].starts_with('/') ? guest::kRoot : "") + action.argv[0]);
  for (size_t i = 1; i < action.argv.size(); ++i) command.item(1, action.argv[i]);

  Environment env = action.env;
  if (action.huge_pages) use_huge_pages(env);
  // By name alone, so that only our loader finds it.
  env["LD_PRELOAD"] = kGuest;
  for (const auto& [name, value] : env) command.item(2, Encoder().text(1, name).text(2, value));

  std::set<std::string> outputs(action.outputs.begin(), action.outputs.end());
  outputs.insert(action.portable->inspected.begin(), action.portable->inspected.end());
  if (action.traced) outputs.insert(guest::kListing);
  const bool as_paths = client_.capabilities().output_paths;
  if (as_paths) command.text(5, platform());
  for (const std::string& name : outputs) command.item(as_paths ? 7 : 3, name);
  if (!as_paths) command.text(5, platform());
  return command;
}

Parcel Packer::pack(const Action& action, const fs::path& dir, Control& control) {
  if (file_start(real_path(action.argv[0], action.paths), 2) == "#!")
    throw Error(action.argv[0] + " is a script");
  Trace tools = greet(action, dir, control);
  Parcel parcel{.trace = rehearse(action, dir, control)};
  for (const auto list : {&Trace::folders, &Trace::programs, &Trace::libraries, &Trace::loaders})
    append(tools.*list, parcel.trace.*list);
  InputTree tree;
  add_programs(tools, action.paths, tree);
  Strings paths = parcel.trace.read;
  append(paths, tools.programs);
  append(paths, tools.folders);
  mirror(paths, action.paths, cache_.digests(), tree);
  for (const Action::File& input : action.inputs)
    tree.add_file(input.name, input.text ? Blob::of(*input.text) : stored_blob(input.digest, dir));

  const Digest root = tree.seal(parcel.blobs);
  const Digest words = parcel.blobs.emplace_back(Blob::of(command(action))).digest;
  const Encoder whole =
      Encoder().item(1, words.encoded()).item(2, root.encoded()).text(10, platform());
  parcel.action = parcel.blobs.emplace_back(Blob::of(whole)).digest;
  return parcel;
}

}  // namespace km::farm
