# Writes HEADER, which holds the Metal library LIBRARY in the namespace <ID>_metal.
file(READ "${LIBRARY}" hex HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
file(WRITE "${HEADER}" "// Generated from the project's shaders.
#pragma once

#include <cstddef>
#ifdef __OBJC__
#import <Metal/Metal.h>
#endif

namespace ${ID}_metal {

static const unsigned char metallib_data[] = {${bytes}};
static const size_t metallib_data_len = sizeof(metallib_data);

#ifdef __OBJC__
static inline id<MTLLibrary> createLibrary(id<MTLDevice> device, NSError** error = nullptr) {
  // With an empty destructor, the bytes are neither copied nor freed.
  dispatch_data_t data = dispatch_data_create(metallib_data, metallib_data_len, nullptr, ^{});
  return [device newLibraryWithData:data error:error];
}
#endif

}  // namespace ${ID}_metal
")
