// A stand-in for libhiprtc. The script FAKE_HIPRTC does the compiling, in a folder of its own.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct { char folder[4096]; } Program;
enum { SUCCESS = 0, INVALID_INPUT = 3, COMPILATION = 6 };

static FILE* open_in(Program* program, const char* name, const char* mode) {
  char path[4200];
  snprintf(path, sizeof path, "%s/%s", program->folder, name);
  return fopen(path, mode);
}
static int size_of(Program* program, const char* name, size_t* size) {
  FILE* file = open_in(program, name, "r");
  fseek(file, 0, SEEK_END);
  *size = ftell(file);
  return fclose(file);
}
static int content_of(Program* program, const char* name, char* content) {
  size_t size;
  size_of(program, name, &size);
  FILE* file = open_in(program, name, "r");
  return (fread(content, 1, size, file) != size) | fclose(file);
}

int hiprtcCreateProgram(Program** program, const char* source, const char* name, int headers,
                        const char** contents, const char** names) {
  if (!*source || headers) return INVALID_INPUT;
  *program = malloc(sizeof **program);
  sprintf((*program)->folder, "%s/programXXXXXX", getenv("ROCM_PATH"));
  if (!mkdtemp((*program)->folder)) abort();
  FILE* file = open_in(*program, "kernel.hip", "w");
  fputs(source, file);
  return fclose(file);
}
int hiprtcCompileProgram(Program* program, int count, const char** options) {
  char command[16384];
  char* end = command + sprintf(command, "cd '%s' && bash '%s'", program->folder, getenv("FAKE_HIPRTC"));
  for (int index = 0; index < count; index++) end += sprintf(end, " '%s'", options[index]);
  strcpy(end, " 2> log");
  return system(command) ? COMPILATION : SUCCESS;
}
int hiprtcGetProgramLogSize(Program* program, size_t* size) { return size_of(program, "log", size); }
int hiprtcGetProgramLog(Program* program, char* log) { return content_of(program, "log", log); }
int hiprtcGetCodeSize(Program* program, size_t* size) { return size_of(program, "image", size); }
int hiprtcGetCode(Program* program, char* code) { return content_of(program, "image", code); }
int hiprtcDestroyProgram(Program** program) { return free(*program), SUCCESS; }
const char* hiprtcGetErrorString(int status) { return "HIPRTC_ERROR_COMPILATION"; }
