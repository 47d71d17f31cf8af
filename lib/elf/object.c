// SPDX-License-Identifier: MIT
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "elf/object.h"

/* In a symbol's version number, this marks any version but the default. */
#define VERSION_HIDDEN 0x8000

static const Elf64_Phdr *find_segment(const struct dl_phdr_info *object, uint32_t type)
{
	for (int i = 0; i < object->dlpi_phnum; i++)
		if (object->dlpi_phdr[i].p_type == type)
			return &object->dlpi_phdr[i];
	return NULL;
}

static const Elf64_Dyn *dynamic_section(const struct dl_phdr_info *object)
{
	static const Elf64_Dyn empty = { .d_tag = DT_NULL };
	const Elf64_Phdr *segment = find_segment(object, PT_DYNAMIC);

	return segment ? (const Elf64_Dyn *)(object->dlpi_addr + segment->p_vaddr) : &empty;
}

/* Returns 0 if the object's dynamic section has no such entry. */
static uintptr_t dynamic_value(const struct dl_phdr_info *object, int tag)
{
	const Elf64_Dyn *entry = dynamic_section(object);

	while (entry->d_tag != DT_NULL && entry->d_tag != tag)
		entry++;
	return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

/* The dynamic linker adds the load address to these on some architectures, and not on others. */
static const void *dynamic_table(const struct dl_phdr_info *object, int tag)
{
	uintptr_t value = dynamic_value(object, tag);

	return (const void *)(value && value < object->dlpi_addr ? value + object->dlpi_addr : value);
}

static bool write_slot(const struct dl_phdr_info *object, uintptr_t offset, void *target)
{
	const Elf64_Phdr *relro = find_segment(object, PT_GNU_RELRO);
	uintptr_t size = getpagesize(), page = offset & -size;
	/* The dynamic linker has made the whole pages of this segment read-only. */
	bool read_only = relro && page >= (relro->p_vaddr & -size) &&
			 page + size <= relro->p_vaddr + relro->p_memsz;

	if (read_only && mprotect((void *)(object->dlpi_addr + page), size, PROT_READ | PROT_WRITE))
		return false;
	WRITE_ONCE(*(void **)(object->dlpi_addr + offset), target);
	if (read_only)
		mprotect((void *)(object->dlpi_addr + page), size, PROT_READ);
	return true;
}

/*
 * Returns the relocation of the symbol @name that follows the first *@seen of the object's, or
 * NULL. A call goes through the PLT's table, or under -fno-plt through the other.
 */
static const Elf64_Rela *next_relocation(const struct dl_phdr_info *object, const char *name,
					 size_t *seen)
{
	size_t in_plt = dynamic_value(object, DT_PLTRELSZ) / sizeof(Elf64_Rela);
	size_t count = in_plt + dynamic_value(object, DT_RELASZ) / sizeof(Elf64_Rela);
	const Elf64_Rela *plt = dynamic_table(object, DT_JMPREL), *other = dynamic_table(object, DT_RELA);
	const Elf64_Sym *symbols = dynamic_table(object, DT_SYMTAB);
	const char *names = dynamic_table(object, DT_STRTAB);

	for (size_t i = *seen; i < count; i++) {
		const Elf64_Rela *relocation = i < in_plt ? &plt[i] : &other[i - in_plt];
		size_t symbol = ELF64_R_SYM(relocation->r_info);

		if (symbol && !strcmp(names + symbols[symbol].st_name, name)) {
			*seen = i + 1;
			return relocation;
		}
	}
	return NULL;
}

void *const *usrc_object_slot(const struct dl_phdr_info *object, const char *name)
{
	size_t seen = 0;
	const Elf64_Rela *relocation = next_relocation(object, name, &seen);

	return relocation ? (void *const *)(object->dlpi_addr + relocation->r_offset) : NULL;
}

bool usrc_object_rebind(const struct dl_phdr_info *object, const char *name, void *target)
{
	const Elf64_Rela *relocation;
	size_t seen = 0;

	while ((relocation = next_relocation(object, name, &seen)))
		if (!write_slot(object, relocation->r_offset, target))
			return false;
	return true;
}

static bool starts_with(const char *text, const char *prefix)
{
	const char *slash = strrchr(text, '/');

	return !strncmp(slash ? slash + 1 : text, prefix, strlen(prefix));
}

bool usrc_object_is_named(const struct dl_phdr_info *object, const char *prefix)
{
	return starts_with(object->dlpi_name, prefix);
}

bool usrc_object_needs(const struct dl_phdr_info *object, const char *prefix)
{
	const char *names = dynamic_table(object, DT_STRTAB);

	for (const Elf64_Dyn *entry = dynamic_section(object); entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == DT_NEEDED && starts_with(names + entry->d_un.d_val, prefix))
			return true;
	return false;
}

bool usrc_object_is_permanent(const struct dl_phdr_info *object)
{
	return !*object->dlpi_name || dynamic_value(object, DT_FLAGS_1) & DF_1_NODELETE;
}

/* Returns the address of symbol number @index if that is the default definition of @name, and no resolver. */
static void *definition(const struct dl_phdr_info *object, uint32_t index, const char *name)
{
	const Elf64_Sym *symbol = (const Elf64_Sym *)dynamic_table(object, DT_SYMTAB) + index;
	const Elf64_Half *versions = dynamic_table(object, DT_VERSYM);
	const char *names = dynamic_table(object, DT_STRTAB);

	if (symbol->st_shndx == SHN_UNDEF || strcmp(names + symbol->st_name, name) != 0 ||
	    (versions && versions[index] & VERSION_HIDDEN) || ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
		return NULL;
	return (void *)(object->dlpi_addr + symbol->st_value);
}

/* The start of a DT_GNU_HASH table. A Bloom filter follows, then the buckets, then the hashes. */
struct gnu_hash {
	uint32_t nr_buckets, first_symbol, filter_words, filter_shift;
	uint64_t filter[];
};

static void *look_up_gnu(const struct dl_phdr_info *object, const struct gnu_hash *table,
			 const char *name)
{
	const uint32_t *buckets = (const uint32_t *)(table->filter + table->filter_words);
	const uint32_t *hashes = buckets + table->nr_buckets;
	uint32_t hash = 5381;

	for (const char *letter = name; *letter; letter++)
		hash = hash * 33 + (unsigned char)*letter;
	for (uint32_t i = table->nr_buckets ? buckets[hash % table->nr_buckets] : 0; i; i++) {
		/* Its lowest bit marks the last symbol in the bucket. */
		uint32_t theirs = hashes[i - table->first_symbol];
		void *addr = (theirs | 1) == (hash | 1) ? definition(object, i, name) : NULL;

		if (addr || theirs & 1)
			return addr;
	}
	return NULL;
}

void *usrc_object_symbol(const struct dl_phdr_info *object, const char *name)
{
	const struct gnu_hash *table = dynamic_table(object, DT_GNU_HASH);
	const uint32_t *old_table;
	void *addr = NULL;

	if (table)
		return look_up_gnu(object, table, name);
	/* The older kind of table is rare. Its second word is the number of symbols. */
	old_table = dynamic_table(object, DT_HASH);
	for (uint32_t i = 1; old_table && i < old_table[1] && !addr; i++)
		addr = definition(object, i, name);
	return addr;
}

size_t usrc_object_room(const struct dl_phdr_info *object, const void *addr, unsigned int flags)
{
	for (int i = 0; i < object->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &object->dlpi_phdr[i];
		uintptr_t offset = (uintptr_t)addr - object->dlpi_addr - segment->p_vaddr;

		if (segment->p_type == PT_LOAD && (segment->p_flags & flags) == flags &&
		    offset < segment->p_memsz)
			return segment->p_memsz - offset;
	}
	return 0;
}

bool usrc_object_has_string(const struct dl_phdr_info *object, const char *string)
{
	for (int i = 0; i < object->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &object->dlpi_phdr[i];

		if (segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_W)) == PF_R &&
		    memmem((void *)(object->dlpi_addr + segment->p_vaddr), segment->p_filesz, string,
			   strlen(string) + 1))
			return true;
	}
	return false;
}
