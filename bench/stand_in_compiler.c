// GCC, nvcc and nvcc's tools for bench/scale.py, by the name that it is run under.
//
// It follows `#include` and reports its reads as GCC does, and plans as nvcc does. Every other
// output is a digest of the inputs, so steps are shared just where real ones would be.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kLine = 4096 };

static int count;
static char** args;
static FILE* depfile;

static int starts(const char* text, const char* prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0;
}

static int given(const char* flag) {
  for (int i = 1; i < count; ++i) {
    if (strcmp(args[i], flag) == 0) return i;
  }
  return 0;
}

static const char* after(const char* flag) { return given(flag) ? args[given(flag) + 1] : NULL; }

static const char* rest_of(const char* prefix) {
  for (int i = 1; i < count; ++i) {
    if (starts(args[i], prefix)) return args[i] + strlen(prefix);
  }
  return NULL;
}

static const char* include_folder(int i) {
  if (starts(args[i], "-I")) return args[i] + 2;
  return strcmp(args[i - 1], "-isystem") == 0 ? args[i] : NULL;
}

static void expand(const char* path, FILE* out) {
  FILE* in = fopen(path, "r");
  char line[kLine], name[kLine / 2], found[kLine];
  fprintf(depfile, " %s", path);
  fprintf(out, "# 1 \"%s\"\n", path);
  while (fgets(line, sizeof line, in)) {
    if (sscanf(line, "#include <%2000[^>]", name) != 1) {
      fputs(line, out);
      continue;
    }
    for (int i = 1; i < count; ++i) {
      if (!include_folder(i)) continue;
      snprintf(found, sizeof found, "%s/%s", include_folder(i), name);
      if (access(found, R_OK) != 0) continue;
      expand(found, out);
      fprintf(out, "# 1 \"%s\"\n", path);
      break;
    }
  }
  fclose(in);
}

// Of every argument that names a file in the step's folder.
static unsigned long long digest(void) {
  uint64_t hash = 14695981039346656037U;
  for (int i = 1; i < count; ++i) {
    const char* image = strstr(args[i], ",file=");
    FILE* in = starts(args[i], "_src") ? NULL : fopen(image ? image + 6 : args[i], "r");
    for (int c; in && (c = getc_unlocked(in)) != EOF;) hash = (hash ^ c) * 1099511628211U;
    if (in) fclose(in);
  }
  return hash;
}

static void write_digest(const char* path, unsigned long long hash) {
  FILE* out = path ? fopen(path, "a") : NULL;
  if (out) fprintf(out, "// %llx\n", hash);
}

static void gcc(void) {
  if (given("-MD")) {
    fputs("#include <...> search starts here:\n", stderr);
    for (int i = 1; i < count; ++i) {
      if (include_folder(i)) fprintf(stderr, " %s\n", include_folder(i));
    }
    fputs("End of search list.\n", stderr);
    depfile = fopen(after("-MF"), "w");
    fputs("target:", depfile);
  }
  if (given("-E")) {
    FILE* out = fopen(after("-o"), "w");
    expand(after("-E"), out);
    if (rest_of("-D__CUDA_ARCH__=")) fprintf(out, "int arch = %s;\n", rest_of("-D__CUDA_ARCH__="));
    return;
  }
  if (depfile && starts(after("-c"), "_src")) {
    FILE* text = fopen("unit.ii", "w");
    expand(after("-c"), text);
    fclose(text);
    args[given("-c") + 1] = "unit.ii";
  } else if (depfile) {
    fprintf(depfile, " %s", after("-c"));
  }
  uint64_t hash = digest();
  if (strcmp(after("-o"), "library.so") == 0) {
    FILE *model = fopen("_gcc/model.so", "r"), *out = fopen("library.so", "w");
    for (int c; (c = getc(model)) != EOF;) putc(c, out);
    fclose(out);
    write_digest("link.map", hash);
  }
  write_digest(after("-o"), hash);
}

static void plan_preprocess(const char* arch, const char* output) {
  printf("#$ %s", after("-ccbin"));
  if (arch) printf(" -D__CUDA_ARCH__=%s0", arch);
  for (int i = 1; i < count; ++i) {
    if (starts(args[i], "-D") || starts(args[i], "-isystem") || include_folder(i))
      printf(" %s", args[i]);
  }
  printf(" -I_cuda/include -include cuda_runtime.h -E %s -o %s\n", after("-c"), output);
}

static void nvcc(void) {
  const char* names = "--orig_src_path_name x --module_id_file_name x";
  char arch[8] = "", text[64], images[kLine] = "";
  puts("#$ PATH=_cuda/bin");
  // The last arch leads.
  for (int i = 1; i < count; ++i) sscanf(args[i], "-gencode=arch=compute_%7[0-9]", arch);
  plan_preprocess(NULL, "u.cpp4.ii");
  printf("#$ cudafe++ %s --gen_c_file_name u.cpp --stub_file_name u.%s.stub.c u.cpp4.ii\n", names,
         arch);
  for (int i = 1; i < count; ++i) {
    if (sscanf(args[i], "-gencode=arch=compute_%7[0-9]", arch) != 1) continue;
    snprintf(text, sizeof text, "u.compute_%s.cpp1.ii", arch);
    plan_preprocess(arch, text);
    printf("#$ cicc %s -arch compute_%s --include_file_name u.fatbin.c", names, arch);
    printf(" --gen_c_file_name u.%s.c --gen_device_file_name u.%s.gpu", arch, arch);
    printf(" --stub_file_name u.%s.stub.c %s -o u.%s.ptx\n", arch, text, arch);
    printf("#$ ptxas -arch=sm_%s u.%s.ptx -o u.%s.cubin\n", arch, arch, arch);
    sprintf(images + strlen(images), " --image3=kind=elf,file=u.%s.cubin", arch);
  }
  printf("#$ fatbinary%s --embedded-fatbin=u.fatbin.c\n", images);
  printf("#$ %s -I_cuda/include -c u.cpp -o unit.o\n", after("-ccbin"));
}

int main(int argc, char** argv) {
  count = argc;
  args = argv;
  if (strstr(argv[0], "nvcc")) {
    nvcc();
  } else if (strstr(argv[0], "-linux-gnu-")) {
    gcc();
  } else {
    const uint64_t hash = digest();
    write_digest(after("-o"), hash);
    write_digest(after("--gen_c_file_name"), hash);
    write_digest(after("--stub_file_name"), hash);
    write_digest(rest_of("--embedded-fatbin="), hash);
  }
  return 0;
}
