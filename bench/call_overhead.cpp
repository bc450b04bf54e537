// call_overhead KERNEL ELEMENTS: nanoseconds for a call of relu by its symbol, from C++, from C,
// and through the library's exported function. Each builds its arguments anew.
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <kernmill/kernmill.hpp>

namespace {

constexpr int kCalls = 2'000;
constexpr int kRounds = 3'000;

template <class Call>
[[gnu::noinline]] double nanoseconds(Call call) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kCalls; ++i) call();
  const std::chrono::duration<double, std::nano> all = std::chrono::steady_clock::now() - start;
  return all.count() / kCalls;
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const kernmill::Kernel kernel = kernmill::load(argv[1], {.backend = "cpu"});
  const int size = std::atoi(argv[2]);
  const std::vector<float> x(size, 1);
  std::vector<float> y(size);
  const kernmill::Tensor in(x.data(), {size});
  const kernmill::Tensor out(y.data(), {size});

  const auto symbol = reinterpret_cast<decltype(kernmill_function::entry)>(
      dlsym(dlopen(kernel->library, RTLD_NOW), "__tvm_ffi_relu"));
  const auto direct = [&] {
    const kernmill_value args[] = {kernmill_view(&out.view()), kernmill_view(&in.view())};
    kernmill_value result{};
    if (symbol(nullptr, args, 2, &result) != 0) std::abort();
  };
  const kernmill::Function relu = kernel.function("relu");
  const auto through_cxx = [&] { relu(out, in); };
  kernmill_function function;
  kernmill::check(kernmill_get_function(kernel.operator->(), "relu", &function));
  const auto through_c = [&] {
    const kernmill_value args[] = {kernmill_view(&out.view()), kernmill_view(&in.view())};
    if (kernmill_call(&function, args, 2, nullptr) != nullptr) std::abort();
  };

  const auto through_export = [&] {
    const kernmill_value args[] = {kernmill_view(&out.view()), kernmill_view(&in.view())};
    if ((kernmill_call)(&function, args, 2, nullptr) != nullptr) std::abort();
  };

  // In turns, so that a change of the clock's speed meets them all.
  std::vector<double> times[4];
  for (int round = 0; round < kRounds; ++round) {
    times[0].push_back(nanoseconds(direct));
    times[1].push_back(nanoseconds(through_cxx));
    times[2].push_back(nanoseconds(through_c));
    times[3].push_back(nanoseconds(through_export));
  }
  for (std::vector<double>& all : times) {
    std::sort(all.begin(), all.end());
    std::printf("%f\n", all[kRounds / 2]);
  }
  return y.back() == 1 ? 0 : 1;
}
