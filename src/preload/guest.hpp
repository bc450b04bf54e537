// The folder in which a step runs on a farm. Beside its inputs and mounts it holds all that its
// programs would take from the machine, so a worker need offer nothing but a Linux kernel.
#pragma once

namespace km::guest {

inline constexpr char kLoader[] = ".farm/ld.so";
inline constexpr char kLibraries[] = ".farm/lib";
// Stands for `/`.
inline constexpr char kRoot[] = ".farm/root";
// Names the files that the programs have left in the folder, one to a line.
inline constexpr char kListing[] = ".farm-files";
// What the programs take the folder's path to be.
inline constexpr char kFolder[] = "/proc/self/cwd";

// Comes before a program and its arguments. ":" names the program, whose RPATH leads to the worker.
inline constexpr const char* kStart[] = {kLoader, "--inhibit-rpath", ":", "--library-path",
                                         kLibraries};

}  // namespace km::guest
