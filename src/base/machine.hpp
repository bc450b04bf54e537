// What this machine, or the container on it, has to offer.
#pragma once

#include <sys/types.h>

#include "base/files.hpp"

namespace km {

// `root` is where /proc and /sys are found.
// The least of the machine's available memory and the room under each enclosing cgroup's limit.
uint64_t available_memory(const fs::path& root = "/");
// By affinity and cgroup quota.
unsigned available_cpus(const fs::path& root = "/");

// Resident bytes of a process and its descendants, now.
uint64_t tree_memory(pid_t pid);

// "x86_64" or "aarch64".
std::string host_cpu();

// Empty if there is none.
std::string user_home();
// The folder that `variable` names, else `leaf` in our part of the user's cache folder.
fs::path storage_dir(const char* variable, std::string_view leaf);
// `leaf` in our part of the user's configuration folder.
fs::path config_path(std::string_view leaf);

// The file that this code was loaded from.
fs::path own_program();

}  // namespace km
