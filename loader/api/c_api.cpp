// The C API. Each struct that a caller gets is the base of a record that owns its strings. No
// exception crosses it: each becomes a kernmill_error.
#include <kernmill/kernmill.h>

#include <cstdio>

#include "base/embedded.hpp"
#include "loader/api/libtorch.hpp"
#include "loader/api/loaded.hpp"
#include "loader/api/tvm_runtime.hpp"

namespace km::loader {
namespace {

struct ErrorRecord : kernmill_error {
  Strings texts;
  std::vector<Rejection> verdicts;
  std::vector<kernmill_rejection> views;
};

struct KernelRecord : kernmill_kernel {
  Strings texts;
  Strings warning_texts;
  std::vector<const char*> warning_views;
  LoadedLibrary* loaded = nullptr;
};

// For when not even an error can be allocated.
kernmill_error g_no_memory{KERNMILL_FAILED, "out of memory", "", "", "", nullptr, 0};

kernmill_error* make_error(int code, Strings texts, std::vector<Rejection> verdicts = {}) {
  auto record = std::make_unique<ErrorRecord>();
  texts.resize(4);
  const Strings& kept = record->texts = std::move(texts);
  record->verdicts = std::move(verdicts);
  for (const auto& [variant, reason] : record->verdicts)
    record->views.push_back({variant.c_str(), reason.c_str()});
  static_cast<kernmill_error&>(*record) = {code,
                                           kept[0].c_str(),
                                           kept[1].c_str(),
                                           kept[2].c_str(),
                                           kept[3].c_str(),
                                           record->views.data(),
                                           record->views.size()};
  return record.release();
}

// Of the exception that is being handled.
[[gnu::cold]] kernmill_error* current_error() noexcept try {
  try {
    throw;
  } catch (const Raised& error) {
    return make_error(KERNMILL_RAISED, {error.what(), error.hint(), error.kind, error.backtrace});
  } catch (const Failure& error) {
    return make_error(error.code(), {error.what(), error.hint()}, error.rejections());
  } catch (const InputError& error) {
    return make_error(KERNMILL_INVALID, {error.what(), error.hint()});
  } catch (const Error& error) {
    return make_error(KERNMILL_FAILED, {error.what(), error.hint()});
  } catch (const std::exception& error) {
    return make_error(KERNMILL_FAILED, {error.what()});
  } catch (...) {
    return make_error(KERNMILL_FAILED, {"an exception of an unknown type"});
  }
} catch (...) {
  return &g_no_memory;
}

template <class Work>
kernmill_error* guarded(const Work& work) noexcept try {
  work();
  return nullptr;
} catch (...) {
  return current_error();
}

[[noreturn, gnu::cold, gnu::noinline]] void is_null(const char* name) {
  throw InputError(fmt::format("`{}` is NULL", name));
}

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) is_null(name);
  return *pointer;
}

Request read_request(const char* source, const char* const* options) {
  Request request{.source = &required(source, "source")};
  for (; options != nullptr && *options != nullptr; ++options) {
    const std::string option = *options;
    const size_t equals = option.find('=');
    // It is not shown, since it may be a token.
    if (equals == std::string::npos) throw InputError("an option has no `=`", "write key=value");
    request.set(option.substr(0, equals), option.substr(equals + 1));
  }
  return request;
}

Machine process_machine(const Request& request, bool loads) {
  Machine machine = describe_libtorch();
  if (machine.torch && !machine.cuda) machine.backend = machine.compute = "cpu";
  if (request.tvm_ffi.given && !loads) return machine;
  try {
    machine.tvm_ffi = tvm::start(request.tvm_ffi_library);
  } catch (const Error& error) {
    machine.why_no_tvm_ffi = error.what();
  }
  return machine;
}

const Library& only_library(const Resolution& found) {
  if (found.libraries.size() == 1) return found.libraries[0];
  if (found.libraries.empty()) throw Misfit("has no library to load");
  Strings files;
  for (const Library& library : found.libraries) files.push_back(library.file);
  throw InputError(fmt::format("{} has several libraries: {}", found.variant, join(files, ", ")),
                   "name one with the option `library`");
}

void describe_kernel(KernelRecord& record, const Resolution& found) {
  const Library* library = found.libraries.size() == 1 ? found.libraries.data() : nullptr;
  const Strings& kept =
      record.texts = {found.metadata.name,
                      found.variant,
                      found.contents->dir,
                      library != nullptr ? (found.contents->dir / library->file).string() : "",
                      library != nullptr && library->torch ? found.metadata.id : "",
                      found.commit};
  for (const std::string& text : record.warning_texts) record.warning_views.push_back(text.c_str());
  static_cast<kernmill_kernel&>(record) = {kept[0].c_str(),
                                           kept[1].c_str(),
                                           kept[2].c_str(),
                                           kept[3].c_str(),
                                           kept[4].c_str(),
                                           kept[5].c_str(),
                                           record.warning_views.data(),
                                           record.warning_views.size()};
}

void get_kernel(const char* source, const char* const* options, kernmill_kernel** out, bool loads) {
  required(out, "kernel") = nullptr;
  auto record = std::make_unique<KernelRecord>();
  Request request = read_request(source, options);
  request.on_warning = [&](std::string_view text) {
    const std::string& kept = record->warning_texts.emplace_back(text);
    if (!request.quiet) std::fprintf(stderr, "libkernmill: warning: %s\n", kept.c_str());
  };
  const auto load = [&](const Resolution& found) {
    if (loads) record->loaded = &LoadedLibrary::open(found, only_library(found));
  };
  const System system = describe_system(request, process_machine(request, loads));
  describe_kernel(*record, resolve(request, system, {.accept = load}));
  *out = record.release();
}

kernmill_function find_function(const KernelRecord& kernel, const std::string& name) {
  if (kernel.loaded == nullptr)
    throw InputError(fmt::format("{} was only fetched", kernel.name), "get it with kernmill_load");
  const kernmill_function function = kernel.loaded->function(name);
  if (function.entry != nullptr) return function;
  const Strings names = kernel.loaded->function_names();
  throw Failure(
      KERNMILL_NOT_FOUND, fmt::format("{} has no TVM-FFI function `{}`", kernel.name, name),
      !names.empty() ? suggest(name, names)
      : *kernel.op_namespace
          ? fmt::format("call {}::{} through Torch's dispatcher", kernel.op_namespace, name)
          : "");
}

}  // namespace
}  // namespace km::loader

using namespace km::loader;

const char* kernmill_version(void) { return km::program_version().data(); }

void kernmill_error_free(kernmill_error* error) {
  if (error != &g_no_memory) delete static_cast<ErrorRecord*>(error);
}

kernmill_error* kernmill_load(const char* source, const char* const* options,
                              kernmill_kernel** kernel) {
  return guarded([&] { get_kernel(source, options, kernel, true); });
}

kernmill_error* kernmill_fetch(const char* source, const char* const* options,
                               kernmill_kernel** kernel) {
  return guarded([&] { get_kernel(source, options, kernel, false); });
}

void kernmill_kernel_free(kernmill_kernel* kernel) { delete static_cast<KernelRecord*>(kernel); }

kernmill_error* kernmill_tensor_object(const void* tensor, kernmill_value* value) {
  return guarded([&] {
    kernmill_value& result = required(value, "value");
    result = tvm::tensor_object(required(static_cast<const kernmill_tensor*>(tensor), "tensor"));
  });
}

const char* kernmill_value_string(const kernmill_value* value, size_t* size) {
  size_t ignored = 0;
  return value != nullptr ? tvm::string_in(*value, size != nullptr ? *size : ignored) : nullptr;
}

const kernmill_tensor* kernmill_value_tensor(const kernmill_value* value) {
  return value != nullptr ? tvm::tensor_in(*value) : nullptr;
}

void kernmill_value_release(kernmill_value* value) {
  if (value != nullptr) kernmill_error_free(guarded([&] { tvm::release(*value); }));
}

kernmill_error* kernmill_get_function(const kernmill_kernel* kernel, const char* name,
                                      kernmill_function* function) {
  return guarded([&] {
    kernmill_function& found = required(function, "function") = {};
    found = find_function(static_cast<const KernelRecord&>(required(kernel, "kernel")),
                          &required(name, "name"));
  });
}

#undef kernmill_call
kernmill_error* kernmill_call(const kernmill_function* function, const kernmill_value* args,
                              int32_t count, kernmill_value* result) try {
  if (function == nullptr || function->entry == nullptr) is_null("function");
  if (args == nullptr && count != 0) is_null("args");
  // The result may be one of the arguments.
  kernmill_value value{};
  const int status = function->entry(function->self, args, count, &value);
  if (result != nullptr) {
    *result = value;
  } else if (value.type >= KERNMILL_FIRST_OBJECT) [[unlikely]] {
    tvm::release(value);
  }
  return status == 0 ? nullptr : kernmill_take_raised();
} catch (...) {
  return current_error();
}

kernmill_error* kernmill_take_raised(void) {
  return guarded([] { throw tvm::take_raised(); });
}

kernmill_error* kernmill_set_stream(kernmill_device device, void* stream, void** previous) {
  return guarded([&] {
    void* before = tvm::set_stream(device, stream);
    if (previous != nullptr) *previous = before;
  });
}

kernmill_error* kernmill_set_allocator(const kernmill_allocator* allocator,
                                       kernmill_allocator* previous) {
  return guarded([&] {
    const auto before =
        tvm::set_allocator(allocator != nullptr ? *allocator : kernmill_allocator{});
    if (previous != nullptr) *previous = before;
  });
}
