#include "compile/kept_files.hpp"

#include "base/console.hpp"

namespace km {

void keep_files(Step& step, const fs::path& folder) {
  step.inspect = [folder](const Step& self, const fs::path& dir, Exit& /*exit*/,
                          const Trace& /*trace*/) {
    fs::remove_all(folder);
    // With these, neither git nor a pattern of sources takes them for the project's own.
    write_file(folder / "CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55\n");
    write_file(folder / ".gitignore", "*\n");
    size_t count = 0;
    for (const std::string& name : folder_entries(dir)) {
      if (!is_file(dir / name)) continue;
      fs::copy_file(dir / name, folder / name, fs::copy_options::overwrite_existing);
      ++count;
    }
    console::print(fmt::format("kept {} of {} in {}", count_of(count, "file"), self.unit,
                               display_path(folder)));
    return Reads{};
  };
}

}  // namespace km
