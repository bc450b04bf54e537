#pragma once

#ifdef __cplusplus
extern "C" {
#endif

const char* platform_cpu(void);
long platform_page_size(void);
// The least whole number of pages that holds `size` bytes, in bytes.
long platform_whole_pages(long size);

#ifdef __cplusplus
}
#endif
