// calls CASE FIRST SECOND: checks the C++ API against two versions of probe_kernel.cpp.
#include <cstdio>
#include <cstdlib>
#include <kernmill/kernmill.hpp>
#include <thread>

#define EXPECT(condition) expect(condition, #condition, __LINE__)

namespace {

using kernmill::cpu;
using kernmill::cuda;
using kernmill::Kernel;
using kernmill::Tensor;
using kernmill::Value;

void expect(bool holds, const char* text, int line) {
  if (holds) return;
  std::fprintf(stderr, "calls.cpp:%d: %s\n", line, text);
  std::abort();
}

template <class Work>
kernmill::Error error_of(const Work& work) {
  try {
    work();
  } catch (const kernmill::Error& error) {
    return error;
  }
  std::fprintf(stderr, "nothing was thrown\n");
  std::abort();
}

bool says(const kernmill::Error& error, const char* part) {
  std::fprintf(stderr, "%s\n", error.what());
  return std::string_view(error.what()).find(part) != std::string_view::npos;
}

void scalars(const Kernel& kernel) {
  EXPECT(kernel.function("mix")(3, 0.5F, true).as_float() == -1.5);
  EXPECT(kernel.function("mix")(int64_t{1} << 40, 2.0, false).as_float() == 0x1p41);
  const auto twice = kernel.function("twice");
  // Up to seven bytes lie in the value itself.
  EXPECT(twice("ab").as_string() == "abab");
  EXPECT(twice(twice(std::string("naïve "))).as_string() == "naïve naïve naïve naïve ");
  const auto describe = kernel.function("describe");
  int place = 0;
  EXPECT(describe(kernmill::bfloat16, cuda(3), nullptr).as_string() == "bfloat16@3 none");
  EXPECT(describe(kernmill::dtype_of<uint8_t>(), cpu(), static_cast<void*>(&place)).as_string() ==
         "uint8@0 pointer");
}

void tensors(const Kernel& kernel) {
  const float data[] = {1, 2, 3, 4, 5, 6};
  const auto corner = kernel.function("corner");
  const Tensor rows(data, {2, 3});
  EXPECT(corner(rows).as_float() == 4);
  EXPECT(corner(Tensor(data, {3, 2}, cpu(), {1, 3})).as_float() == 3);
  EXPECT(corner(&rows.view()).as_float() == 4);
  const auto same = kernel.function("same");
  EXPECT(says(error_of([&] { same(rows); }), "as a tensor object"));
  const Value kept = same(Value::tensor_object(Tensor(data, {3, 2})));
  EXPECT(kept.as_tensor().data == data && kept.as_tensor().strides[0] == 2);
  EXPECT(corner(kept).as_float() == 5);
}

void errors(const Kernel& kernel) {
  const auto raised = error_of([&] { kernel.function("fail")(7); });
  EXPECT(raised->code == KERNMILL_RAISED && std::string(raised->kind) == "IndexError");
  EXPECT(says(raised, "IndexError: no element 7") && *raised->backtrace != 0);
  EXPECT(says(error_of([&] { kernel.function("mix")(1); }), "TypeError"));
  EXPECT(says(error_of([&] { kernel.function("twise"); }), "did you mean `twice`?"));
  EXPECT(says(error_of([&] { kernmill::fetch(kernel->path).function("mix"); }), "only fetched"));
  EXPECT(says(error_of([] { kernmill::StreamScope scope(cuda(-1), nullptr); }), "no device -1"));
  EXPECT(says(error_of([] { kernmill::check(kernmill_call(nullptr, nullptr, 0, nullptr)); }),
              "`function` is NULL"));
  EXPECT(kernel.function("answer")().as_int() == 1);
}

// Inline, and as other languages get it.
void plain_c(const Kernel& kernel) {
  kernmill_function twice;
  kernmill::check(kernmill_get_function(kernel.operator->(), "twice", &twice));
  for (const auto call : {&kernmill_call_inline, &kernmill_call}) {
    kernmill_value text = kernmill_string("no small string");
    kernmill::check(call(&twice, &text, 1, nullptr));
    kernmill::check(call(&twice, &text, 1, &text));
    EXPECT(kernmill_value_string(&text, nullptr) == std::string("no small stringno small string"));
    kernmill_value_release(&text);
    EXPECT(says(error_of([&] { kernmill::check(call(&twice, &text, 1, &text)); }), "TypeError"));
    EXPECT(says(error_of([&] { kernmill::check(call(&twice, nullptr, 1, nullptr)); }), "is NULL"));
  }
}

void streams(const Kernel& kernel) {
  const auto stream = kernel.function("stream");
  int outer = 0;
  int inner = 0;
  const kernmill::StreamScope scope(cuda(1), &outer);
  {
    const kernmill::StreamScope nested(cuda(1), &inner);
    EXPECT(stream(cuda(1)).as_int() == reinterpret_cast<int64_t>(&inner));
  }
  EXPECT(stream(cuda(1)).as_int() == reinterpret_cast<int64_t>(&outer));
  EXPECT(stream(cuda(0)).as_int() == 0);
  std::thread([&] { EXPECT(stream(cuda(1)).as_int() == 0); }).join();
}

void allocators(const Kernel& kernel) {
  const auto iota = kernel.function("iota");
  EXPECT(static_cast<int*>(iota(5, cpu()).as_tensor().data)[4] == 4);
  EXPECT(iota(0, cpu()).as_tensor().shape[0] == 0);
  struct Arena {
    alignas(64) int data[16];
    size_t in_use;
  } arena{};
  const auto allocate = [](void* context, size_t bytes, kernmill::Device) -> void* {
    auto* own = static_cast<Arena*>(context);
    if (bytes > sizeof own->data) return nullptr;
    own->in_use = bytes;
    return own->data;
  };
  const auto release = [](void* context, void*, kernmill::Device) {
    static_cast<Arena*>(context)->in_use = 0;
  };
  Value made;
  {
    const kernmill::AllocatorScope scope({allocate, release, &arena});
    made = iota(9, cuda(2));
    EXPECT(says(error_of([&] { iota(17, cpu()); }), "MemoryError"));
    std::thread([&] { EXPECT(iota(1, cpu()).as_tensor().data != arena.data); }).join();
  }
  EXPECT(arena.in_use == 36 && arena.data[8] == 8 && made.as_tensor().device.id == 2);
  made = Value();
  EXPECT(arena.in_use == 0);
  EXPECT(says(error_of([&] { iota(1, cuda()); }), "has set no allocator"));
}

// The first loads of the process race, too.
void threads(char** sources) {
  std::vector<std::thread> all;
  for (int id = 0; id < 8; ++id) {
    all.emplace_back([=] {
      for (int round = 0; round < 6; ++round) {
        const int which = (id + round) % 2;
        const Kernel kernel = kernmill::load(sources[which]);
        EXPECT(kernel.function("answer")().as_int() == which + 1);
        const auto error = error_of([&] { kernel.function("fail")(id); });
        EXPECT(error->message == "IndexError: no element " + std::to_string(id));
      }
    });
  }
  for (std::thread& thread : all) thread.join();
}

}  // namespace

int main(int argc, char** argv) {
  EXPECT(argc == 4);
  const std::string name = argv[1];
  if (name == "threads") {
    threads(argv + 2);
    return 0;
  }
  for (const auto& [known, run] : {std::pair{"scalars", &scalars},
                                   {"tensors", tensors},
                                   {"errors", errors},
                                   {"plain_c", plain_c},
                                   {"streams", streams},
                                   {"allocators", allocators}}) {
    if (name != known) continue;
    run(kernmill::load(argv[2]));
    return 0;
  }
  return 2;
}
