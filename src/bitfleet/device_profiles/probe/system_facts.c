/* What Linux and Android say about the machine. The lines are only quoted here; Python reads them. */
#define _GNU_SOURCE
#include "probe_hosted.h"

#ifdef __linux__
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { PATH_BYTES = 600, LINE_BYTES = 4096, MAX_THERMAL_ZONES = 32 };

/* Tests point this at a folder of their own. */
#ifndef BF_PROBE_ROOT
#define BF_PROBE_ROOT ""
#endif

static int is_one_of(const char *line, const char *const *starts) {
    for (; *starts; starts++)
        if (strncmp(line, *starts, strlen(*starts)) == 0) return 1;
    return 0;
}

/* Quotes the lines of a file that begin with one of `starts`, if the file can be read. */
static void quote_lines(const bf_probe_host *host, const char *topic, const char *path,
                        const char *const *starts) {
    char line[LINE_BYTES];
    FILE *file = fopen(path, "r");
    if (!file) return;
    while (fgets(line, sizeof line, file))
        if (is_one_of(line, starts)) bf_probe_fact(host, topic, line);
    fclose(file);
}

static void quote_file(const bf_probe_host *host, const char *topic, const char *path) {
    quote_lines(host, topic, path, (const char *const[]){"", NULL});
}

static void quote_number(const bf_probe_host *host, const char *topic, unsigned long long number) {
    char text[24];
    snprintf(text, sizeof text, "%llu", number);
    bf_probe_fact(host, topic, text);
}

/* A limit on any control group above ours binds us too. Versions 1 and 2 keep it in different files. */
static void quote_memory_limits(const bf_probe_host *host) {
    char line[PATH_BYTES], path[2 * PATH_BYTES];
    FILE *groups = fopen(BF_PROBE_ROOT "/proc/self/cgroup", "r");
    if (!groups) return;
    while (fgets(line, sizeof line, groups)) {
        int is_version_2 = strncmp(line, "0::", 3) == 0;
        char *group = strchr(line, '/');
        if (!group || !(is_version_2 || strstr(line, ":memory:"))) continue;
        for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
            *end = '\0';
            if (is_version_2)
                snprintf(path, sizeof path, BF_PROBE_ROOT "/sys/fs/cgroup%s/memory.max", group);
            else
                snprintf(path, sizeof path, BF_PROBE_ROOT "/sys/fs/cgroup/memory%s/memory.limit_in_bytes", group);
            quote_file(host, "memory-limit", path);
        }
    }
    fclose(groups);
}

static const char *cpufreq_path(char *path, int core, const char *name) {
    snprintf(path, PATH_BYTES, BF_PROBE_ROOT "/sys/devices/system/cpu/cpu%d/cpufreq/%s", core, name);
    return path;
}

static long top_khz(int core) {
    char path[PATH_BYTES];
    long khz = 0;
    FILE *file = fopen(cpufreq_path(path, core, "cpuinfo_max_freq"), "r");
    if (!file) return 0;
    if (fscanf(file, "%ld", &khz) != 1) khz = 0;
    fclose(file);
    return khz;
}

void bf_probe_keep_to_fastest_cores(void) {
    cpu_set_t allowed, fastest;
    long best = -1;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
    CPU_ZERO(&fastest);
    for (int core = 0; core < CPU_SETSIZE; core++) {
        if (!CPU_ISSET(core, &allowed)) continue;
        long khz = top_khz(core);
        if (khz > best) {
            best = khz;
            CPU_ZERO(&fastest);
        }
        if (khz == best) CPU_SET(core, &fastest);
    }
    sched_setaffinity(0, sizeof fastest, &fastest);
}

void bf_probe_system_facts(const bf_probe_host *host) {
    static const char *const cpu_lines[] = {"model name", "Model", "Hardware", "flags", "Features", NULL};
    char path[PATH_BYTES];
    struct statvfs storage;
    int core = sched_getcpu();
    quote_lines(host, "meminfo", BF_PROBE_ROOT "/proc/meminfo", (const char *const[]){"MemTotal", NULL});
    quote_memory_limits(host);
    quote_lines(host, "cpuinfo", BF_PROBE_ROOT "/proc/cpuinfo", cpu_lines);
    quote_number(host, "cores", (unsigned long long)sysconf(_SC_NPROCESSORS_CONF));
    quote_file(host, "governor", cpufreq_path(path, core, "scaling_governor"));
    quote_file(host, "khz", cpufreq_path(path, core, "scaling_max_freq"));
    for (int zone = 0; zone < MAX_THERMAL_ZONES; zone++) {
        snprintf(path, sizeof path, BF_PROBE_ROOT "/sys/class/thermal/thermal_zone%d/temp", zone);
        quote_file(host, "temperature", path);
    }
    /* Android's shell starts in a read-only root; apps and their models live under /data. */
    if (statvfs(access("/data/local/tmp", W_OK) == 0 ? "/data" : ".", &storage) == 0)
        quote_number(host, "storage", (unsigned long long)storage.f_bavail * storage.f_frsize);
}

#else
void bf_probe_keep_to_fastest_cores(void) {}
void bf_probe_system_facts(const bf_probe_host *host) { (void)host; }
#endif
