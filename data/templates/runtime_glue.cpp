// What new C++ headers call, written in terms of what manylinux_2_28's libstdc++ exports.
// Without it the linker would take these from libstdc++.a, and with them a private std::cout and
// a private terminate handler. No header is included, so that the names can be declared freely.

extern "C" {

[[noreturn]] void __cxa_throw_bad_array_new_length();
void* __cxa_begin_catch(void*) noexcept;
[[noreturn]] void terminate() noexcept asm("_ZSt9terminatev");
void start_streams(void*) asm("_ZNSt8ios_base4InitC1Ev");

// Bound by version, since the plain names are defined below.
void copy_exception_ptr(void** to, void** from) noexcept;
void destroy_exception_ptr(void**) noexcept;
asm(".symver copy_exception_ptr, _ZNSt15__exception_ptr13exception_ptrC1ERKS0_@CXXABI_1.3.3");
asm(".symver destroy_exception_ptr, _ZNSt15__exception_ptr13exception_ptrD1Ev@CXXABI_1.3.3");

#pragma GCC visibility push(hidden)

// exception_ptr::_M_addref: a copy that is never destroyed.
void _ZNSt15__exception_ptr13exception_ptr9_M_addrefEv(void** self) noexcept {
  void* copy;
  copy_exception_ptr(&copy, self);
}

// exception_ptr::_M_release
void _ZNSt15__exception_ptr13exception_ptr10_M_releaseEv(void** self) noexcept {
  destroy_exception_ptr(self);
}

// These replace the objects' inline copies, which call the two functions above. If such a copy
// were exported, the loader would bind those functions' own calls to it.
void _ZNSt15__exception_ptr13exception_ptrC1ERKS0_(void** to, void** from) noexcept {
  copy_exception_ptr(to, from);
}
void _ZNSt15__exception_ptr13exception_ptrD1Ev(void** self) noexcept {
  destroy_exception_ptr(self);
}

// std::__throw_bad_array_new_length
void _ZSt28__throw_bad_array_new_lengthv() { __cxa_throw_bad_array_new_length(); }

void __cxa_call_terminate(void* exception) noexcept {
  if (exception != nullptr) __cxa_begin_catch(exception);
  terminate();
}

// std::ios_base_library_init. <iostream> leaves it to a new libstdc++ to construct std::cout; an
// old one does so only when asked, so ask before any other initialiser runs.
[[gnu::constructor(101)]] void _ZSt21ios_base_library_initv() {
  char init;
  start_streams(&init);
}

// Moving a standard exception, by copying it. Weak, so that a use of something else in the same
// member of libstdc++.a is refused by name, and not as a duplicate symbol.
#define MOVE_BY_COPY(member)                                        \
  [[gnu::visibility("default")]] void* member##ERKS_(void*, void*); \
  [[gnu::weak]] void* member##EOS_(void* self, void* other) { return member##ERKS_(self, other); }
MOVE_BY_COPY(_ZNSt11logic_errorC1)
MOVE_BY_COPY(_ZNSt11logic_errorC2)
MOVE_BY_COPY(_ZNSt11logic_erroraS)
MOVE_BY_COPY(_ZNSt13runtime_errorC1)
MOVE_BY_COPY(_ZNSt13runtime_errorC2)
MOVE_BY_COPY(_ZNSt13runtime_erroraS)

// std::_Sp_make_shared_tag::_S_eq, for make_shared without RTTI. A type_info's name follows its
// vtable pointer.
[[gnu::weak]] bool _ZNSt19_Sp_make_shared_tag5_S_eqERKSt9type_info(const char** type) noexcept {
  return __builtin_strcmp(type[1], "St19_Sp_make_shared_tag") == 0;
}

// What C++17 added to the std::string of the older ABI. It is one pointer, to its characters.
struct View {
  unsigned long size;
  const char* data;
};
#pragma GCC visibility push(default)
char* _ZNSs5beginEv(void*);
void _ZNSs7reserveEm(void*, unsigned long);
void _ZNSsC1ERKSs(void*, const void*);
unsigned long _ZNKSs4sizeEv(const void*);
void _ZNSsC1EPKcmRKSaIcE(void*, const char*, unsigned long, const void*);
#pragma GCC visibility pop

// data(), which unshares it as begin() does, and reserve().
[[gnu::weak]] char* _ZNSs4dataEv(void* self) { return _ZNSs5beginEv(self); }
[[gnu::weak]] void _ZNSs7reserveEv(void* self) { _ZNSs7reserveEm(self, 0); }

// To and from std::string_view.
[[gnu::weak]] View _ZNKSscvSt17basic_string_viewIcSt11char_traitsIcEEEv(const char* const* self) {
  return {_ZNKSs4sizeEv(self), *self};
}
[[gnu::weak]] View _ZNSs17_S_to_string_viewESt17basic_string_viewIcSt11char_traitsIcEE(View view) {
  return view;
}
#define FROM_VIEW(kind)                                                                           \
  [[gnu::weak]] void _ZNSs12__sv_wrapper##kind##ESt17basic_string_viewIcSt11char_traitsIcEE(      \
      View* self, View view) {                                                                    \
    *self = view;                                                                                 \
  }                                                                                               \
  [[gnu::weak]] void _ZNSs##kind##ENSs12__sv_wrapperERKSaIcE(void* self, View view, void* with) { \
    _ZNSsC1EPKcmRKSaIcE(self, view.data, view.size, with);                                        \
  }
FROM_VIEW(C1)
FROM_VIEW(C2)

// Copying and moving with an allocator, which has no state.
#define WITH_ALLOCATOR(name) \
  [[gnu::weak]] void name##RKSaIcE(void* self, void* other) { _ZNSsC1ERKSs(self, other); }
WITH_ALLOCATOR(_ZNSsC1ERKSs)
WITH_ALLOCATOR(_ZNSsC2ERKSs)
WITH_ALLOCATOR(_ZNSsC1EOSs)
WITH_ALLOCATOR(_ZNSsC2EOSs)

#pragma GCC visibility pop
}
