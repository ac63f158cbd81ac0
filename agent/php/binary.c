/* SPDX-License-Identifier: MIT */
#include "php/binary.h"

#include <ctype.h>
#include <gelf.h>
#include <stdarg.h>

#include "base/cleanup.h"
#include "base/macro.h"
#include "base/text.h"
#include "php/layouts.h"
#include "php/tls.h"

/* Bounds on the work that one file can cause. PHP is far below each, even with its libraries linked in. */
#define MAX_HEADERS 1024
#define MAX_TABLE_BYTES (16 * MIB)
#define MAX_CONSTANTS_BYTES (64 * MIB)

#define SCAN_CHUNK_BYTES (64 * KIB)
#define SCAN_OVERLAP_BYTES 64 /* more than the longest string that we look for */

#define FIX_UNKNOWN_VERSION                                                                               \
    "upgrade Flashlamp; or run flashlamp-php-layout >FILE where this PHP and its headers are installed, " \
    "and give FILE to --php-layout or to the agent's php_layout_file"

#ifdef __aarch64__
#define OUR_MACHINE EM_AARCH64
#define OUR_GLOB_DAT R_AARCH64_GLOB_DAT
#else
#define OUR_MACHINE EM_X86_64
#define OUR_GLOB_DAT R_X86_64_GLOB_DAT
#endif

DEFINE_CLEANUP(Elf *, elf_end)

enum symbol {
    SYMBOL_EXECUTOR_GLOBALS,
    SYMBOL_EXECUTOR_GLOBALS_OFFSET,
    SYMBOL_EXECUTOR_GLOBALS_ID,
    SYMBOL_SAPI_GLOBALS,
    SYMBOL_SAPI_GLOBALS_OFFSET,
    SYMBOL_SAPI_MODULE,
    SYMBOL_CORE_GLOBALS,
    SYMBOL_CORE_GLOBALS_OFFSET,
    SYMBOL_FLF_FUNCTIONS,
    SYMBOL_POSIX_TIMERS,
    SYMBOL_ENVIRON,
    N_SYMBOLS,
};

static const char *const symbol_names[N_SYMBOLS] = {
    [SYMBOL_EXECUTOR_GLOBALS] = "executor_globals",
    [SYMBOL_EXECUTOR_GLOBALS_ID] = "executor_globals_id",
    [SYMBOL_EXECUTOR_GLOBALS_OFFSET] = "executor_globals_offset",
    [SYMBOL_SAPI_GLOBALS] = "sapi_globals",
    [SYMBOL_SAPI_GLOBALS_OFFSET] = "sapi_globals_offset",
    [SYMBOL_SAPI_MODULE] = "sapi_module",
    [SYMBOL_CORE_GLOBALS] = "core_globals",
    [SYMBOL_CORE_GLOBALS_OFFSET] = "core_globals_offset",
    [SYMBOL_FLF_FUNCTIONS] = "zend_flf_functions",
    [SYMBOL_POSIX_TIMERS] = "zend_max_execution_timer_init",
    [SYMBOL_ENVIRON] = "environ",
};

/* What a file says about itself. */
struct evidence {
    GElf_Ehdr header;
    GElf_Sym symbols[N_SYMBOLS]; /* zeroed unless the file defines them */
    size_t environ_import;       /* its index among the dynamic symbols, if the file only uses it; else 0 */
    char version[16];
    unsigned module_api;
    bool is_thread_safe;
    bool is_debug;
};

static bool defines(const struct evidence *evidence, enum symbol symbol) {
    return evidence->symbols[symbol].st_shndx != SHN_UNDEF;
}

/* elf_begin() allocates for every section that a file claims, and with extended numbering a sparse file can
 * claim billions. No linked program needs that, so it is turned away before libelf sees it. */
static int is_plausible_elf(int fd) {
    union {
        Elf32_Ehdr narrow;
        Elf64_Ehdr wide;
    } header = {0};
    ssize_t n = TEMP_FAILURE_RETRY(pread(fd, &header, sizeof(header), 0));

    if (n < 0)
        return -errno;
    if (memcmp(header.wide.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    return (header.wide.e_ident[EI_CLASS] == ELFCLASS32 ? header.narrow.e_shnum : header.wide.e_shnum) != 0;
}

static Elf_Scn *find_section(Elf *elf, GElf_Word type) {
    GElf_Shdr header;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_type == type)
            return section;
    return NULL;
}

static Elf_Data *read_table(Elf_Scn *section) {
    GElf_Shdr header;
    Elf_Data *data;

    if (!gelf_getshdr(section, &header) || header.sh_size > MAX_TABLE_BYTES)
        return NULL;
    data = elf_getdata(section, NULL);
    return data && data->d_buf && data->d_size > 0 ? data : NULL;
}

/* Instead of elf_strptr(), which would inflate a compressed table to any size that the file asks for. */
static Elf_Data *read_strings(Elf *elf, size_t index) {
    Elf_Data *strings = read_table(elf_getscn(elf, index));

    return strings && ((const char *)strings->d_buf)[strings->d_size - 1] == '\0' ? strings : NULL;
}

static const char *string_at(const Elf_Data *strings, size_t offset) {
    return offset < strings->d_size ? (const char *)strings->d_buf + offset : "";
}

static void read_symbols(Elf *elf, struct evidence *evidence) {
    const char *telltale = symbol_names[SYMBOL_EXECUTOR_GLOBALS];
    Elf_Scn *section = find_section(elf, SHT_DYNSYM);
    Elf_Data *names, *table;
    GElf_Shdr header;
    GElf_Sym symbol;

    if (!section)
        section = find_section(elf, SHT_SYMTAB); /* a static build that was not stripped */
    if (!gelf_getshdr(section, &header))
        return;

    /* Nearly every file is turned away here, for the price of reading its names. */
    names = read_strings(elf, header.sh_link);
    if (!names || !memmem(names->d_buf, names->d_size, telltale, strlen(telltale)))
        return;

    table = read_table(section);
    for (int i = 0; gelf_getsym(table, i, &symbol); i++) {
        const char *name = string_at(names, symbol.st_name);

        if (symbol.st_shndx == SHN_UNDEF) {
            if (streq(name, symbol_names[SYMBOL_ENVIRON]))
                evidence->environ_import = (size_t)i;
            continue;
        }
        for (size_t wanted = 0; wanted < N_SYMBOLS; wanted++)
            if (streq(name, symbol_names[wanted]))
                evidence->symbols[wanted] = symbol;
    }
}

/* Where the dynamic linker puts the address of an imported variable; 0 if nowhere. */
static uint64_t find_import_slot(Elf *elf, size_t symbol) {
    Elf_Data *table = symbol ? read_table(find_section(elf, SHT_RELA)) : NULL;
    GElf_Rela relocation;

    for (int i = 0; gelf_getrela(table, i, &relocation); i++)
        if (GELF_R_SYM(relocation.r_info) == symbol && GELF_R_TYPE(relocation.r_info) == OUR_GLOB_DAT)
            return relocation.r_offset;
    return 0;
}

/* ZEND_MODULE_BUILD_ID, after its "API": "20220829,NTS", with ",debug" in a debug build. */
static void parse_build_id(const char *text, struct evidence *evidence) {
    const size_t n_digits = 8;
    const char *flags;

    if (strspn(text, "0123456789") != n_digits)
        return;
    flags = skip_prefix(text + n_digits, ",NTS");
    if (!flags) {
        flags = skip_prefix(text + n_digits, ",TS");
        if (!flags)
            return;
        evidence->is_thread_safe = true;
    }
    evidence->is_debug = skip_prefix(flags, ",debug") != NULL;
    evidence->module_api = (unsigned)strtoul(text, NULL, 10);
}

/* SAPI_PHP_VERSION_HEADER, after its "PHP/". What a distribution appends is left out. */
static void parse_version(const char *text, struct evidence *evidence) {
    size_t size = strspn(text, "0123456789.");

    if (isdigit((unsigned char)text[0]) && size < sizeof(evidence->version))
        snprintf(evidence->version, sizeof(evidence->version), "%.*s", (int)size, text);
}

/* Calls `parse` on what follows each `marker` that starts in the first `size` bytes. */
static void scan_chunk(const char *chunk, size_t size, const char *marker,
                       void (*parse)(const char *, struct evidence *), struct evidence *evidence) {
    size_t marker_size = strlen(marker);
    const char *end = chunk + size + marker_size - 1;

    for (const char *at = chunk; (at = memmem(at, (size_t)(end - at), marker, marker_size));) {
        at += marker_size;
        parse(at, evidence);
    }
}

static bool find_constants(Elf *elf, const GElf_Ehdr *header, GElf_Shdr *ret) {
    const Elf_Data *names = read_strings(elf, header->e_shstrndx);

    for (Elf_Scn *section = NULL; names && (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, ret) && streq(string_at(names, ret->sh_name), ".rodata"))
            return ret->sh_offset <= INT64_MAX - 2 * MAX_CONSTANTS_BYTES;
    return false;
}

/* No symbol holds the version or the kind of build, but every PHP has both as string constants. */
static int read_constants(Elf *elf, int fd, struct evidence *evidence) {
    const size_t read_bytes = SCAN_CHUNK_BYTES + SCAN_OVERLAP_BYTES;
    AUTO_FREE char *chunk = malloc(read_bytes + 1);
    GElf_Shdr constants;

    if (!chunk)
        return -ENOMEM;
    if (!find_constants(elf, &evidence->header, &constants))
        return 0;

    for (size_t done = 0; done < MIN(constants.sh_size, MAX_CONSTANTS_BYTES); done += SCAN_CHUNK_BYTES) {
        ssize_t n = TEMP_FAILURE_RETRY(pread(fd, chunk, read_bytes, (off_t)(constants.sh_offset + done)));

        if (n <= 0)
            return n < 0 ? -errno : 0;
        memset(chunk + n, 0, read_bytes + 1 - (size_t)n);
        scan_chunk(chunk, SCAN_CHUNK_BYTES, "API", parse_build_id, evidence);
        scan_chunk(chunk, SCAN_CHUNK_BYTES, "X-Powered-By: PHP/", parse_version, evidence);
        if (evidence->module_api && evidence->version[0])
            break;
    }
    return 0;
}

/* In a thread-safe build, the symbol of their offset, which follows theirs in enum symbol. */
static uint64_t globals_address(const struct evidence *evidence, enum symbol globals) {
    return evidence->symbols[evidence->is_thread_safe ? globals + 1 : globals].st_value;
}

static bool read_segments(Elf *elf, const struct evidence *evidence, struct php_binary *binary) {
    uint64_t globals = globals_address(evidence, SYMBOL_EXECUTOR_GLOBALS);
    GElf_Phdr segment;

    binary->code_address = UINT64_MAX;
    for (int i = 0; i < evidence->header.e_phnum && gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type != PT_LOAD)
            continue;
        if (segment.p_flags & PF_X)
            binary->code_address = MIN(binary->code_address, segment.p_vaddr);

        /* The last byte, because the first are made read-only after relocation. */
        if ((segment.p_flags & PF_W) && segment.p_filesz > 0 && segment.p_vaddr <= globals) {
            binary->data_address = segment.p_vaddr + segment.p_filesz - 1;
            binary->data_offset = segment.p_offset + segment.p_filesz - 1;
        }
    }
    return binary->code_address != UINT64_MAX && binary->data_address != 0;
}

/* Only a lower bound is sound: build options and patch releases add members at the end of these structs. */
static bool symbols_fit(const struct evidence *evidence, const struct php_layout *layout) {
    const GElf_Sym *symbols = evidence->symbols;

    if (evidence->is_thread_safe)
        return defines(evidence, SYMBOL_SAPI_GLOBALS_OFFSET) && defines(evidence, SYMBOL_SAPI_MODULE);
    return symbols[SYMBOL_EXECUTOR_GLOBALS].st_size > MAX(layout->eg_flags, layout->eg_active) &&
           symbols[SYMBOL_SAPI_GLOBALS].st_size >= layout->sg_global_request_time + sizeof(double) &&
           symbols[SYMBOL_SAPI_MODULE].st_size >= SAPI_MODULE_NAME + sizeof(uint64_t);
}

static void refuse(struct php_binary *binary, const char *fix, const char *format, ...) PRINTF_FORMAT(3, 4);
static void refuse(struct php_binary *binary, const char *fix, const char *format, ...) {
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(binary->reason, sizeof(binary->reason), format, arguments);
    va_end(arguments);
    binary->fix = fix;
    binary->verdict = PHP_UNSUPPORTED;
}

static const char *machine_name(GElf_Half machine) {
    switch (machine) {
    case EM_X86_64:
        return "x86-64";
    case EM_AARCH64:
        return "arm64";
    case EM_PPC64:
        return "ppc64";
    case EM_RISCV:
        return "riscv64";
    case EM_S390:
        return "s390x";
    default:
        return "foreign";
    }
}

static void judge(Elf *elf, const struct evidence *evidence, const struct given_layouts *given,
                  struct php_binary *binary) {
    const struct php_release *release =
        php_release_find(given, evidence->version, evidence->module_api, evidence->is_thread_safe);

    memcpy(binary->version, evidence->version, sizeof(binary->version));
    if (evidence->header.e_ident[EI_CLASS] != ELFCLASS64)
        refuse(binary, "run a 64-bit build", "32-bit build: unsupported");
    else if (evidence->header.e_machine != OUR_MACHINE)
        refuse(binary, "run a build for this machine's processor", "%s build: unsupported",
               machine_name(evidence->header.e_machine));
    else if (evidence->is_thread_safe && !defines(evidence, SYMBOL_EXECUTOR_GLOBALS_OFFSET))
        refuse(binary, "run PHP 7.4 or later, or a non-thread-safe (NTS) build",
               "thread-safe (ZTS) build from before 7.4: unsupported");
    else if (evidence->is_debug)
        refuse(binary, "run a build made without --enable-debug", "debug build: unsupported");
    else if (!release)
        refuse(binary, FIX_UNKNOWN_VERSION,
               "unknown version (module API %u%s): unsupported; releases %s to %s are understood",
               evidence->module_api, evidence->is_thread_safe ? ", thread-safe" : "", php_releases[0].name,
               php_releases[n_php_releases - 1].name);
    else if (!symbols_fit(evidence, &release->layout) || !read_segments(elf, evidence, binary))
        refuse(binary, PHP_FIX_STOCK_BUILD,
               "modified build, whose globals are not those of PHP %s: unsupported", release->name);
    else if (evidence->is_thread_safe && !tls_locate(elf, &evidence->header, &binary->tls))
        refuse(binary, PHP_FIX_STOCK_BUILD,
               "thread-safe (ZTS) build whose thread-local variables cannot be found: unsupported");
    else {
        binary->verdict = PHP_SUPPORTED;
        binary->layout = &release->layout;
        binary->symbols = (struct php_symbols){
            .executor_globals = globals_address(evidence, SYMBOL_EXECUTOR_GLOBALS),
            .sapi_globals = globals_address(evidence, SYMBOL_SAPI_GLOBALS),
            .sapi_module = evidence->symbols[SYMBOL_SAPI_MODULE].st_value,
            .core_globals = globals_address(evidence, SYMBOL_CORE_GLOBALS),
            .flf_functions = evidence->symbols[SYMBOL_FLF_FUNCTIONS].st_value,
            .environ_copy = evidence->symbols[SYMBOL_ENVIRON].st_value,
            .environ_slot = find_import_slot(elf, evidence->environ_import),
        };
        binary->has_posix_timers = defines(evidence, SYMBOL_POSIX_TIMERS);
    }
}

int php_binary_inspect(int fd, const struct given_layouts *given, struct php_binary *ret) {
    CLEANUP(elf_endp) Elf *elf = NULL;
    struct evidence evidence = {0};
    int r;

    *ret = (struct php_binary){.verdict = PHP_NOT_PHP};
    r = is_plausible_elf(fd);
    if (r <= 0)
        return r;

    /* Not ELF_C_READ_MMAP: the file's owner could truncate it, and we would die of SIGBUS. */
    elf_version(EV_CURRENT);
    elf = elf_begin(fd, ELF_C_READ, NULL);
    if (!gelf_getehdr(elf, &evidence.header) || evidence.header.e_shnum > MAX_HEADERS ||
        evidence.header.e_phnum > MAX_HEADERS)
        return 0;

    /* An extension names the same symbols, but only imports them. */
    read_symbols(elf, &evidence);
    if (!defines(&evidence, SYMBOL_EXECUTOR_GLOBALS) && !defines(&evidence, SYMBOL_EXECUTOR_GLOBALS_ID) &&
        !defines(&evidence, SYMBOL_EXECUTOR_GLOBALS_OFFSET))
        return 0;

    r = read_constants(elf, fd, &evidence);
    if (r < 0)
        return r;
    judge(elf, &evidence, given, ret);
    return 0;
}
