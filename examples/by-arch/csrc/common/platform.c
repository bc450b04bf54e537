#include "platform.h"

const char* platform_cpu(void) { return CPU_NAME; }

long platform_whole_pages(long size) {
  const long page = platform_page_size();
  return (size + page - 1) / page * page;
}
