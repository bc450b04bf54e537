#include <unistd.h>

#include "platform.h"

long platform_page_size(void) { return sysconf(_SC_PAGESIZE); }
