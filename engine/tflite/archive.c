/* Unpacking the zip archive that may end a TFLite file. Offsets are those of its specification. */
#include "tflite/importer.h"

enum {
    END_COUNT = 10,
    END_DIRECTORY_SIZE = 12,
    END_DIRECTORY = 16,
    END_SIZE = 22,

    ENTRY_METHOD = 10,
    ENTRY_CHECKSUM = 16,
    ENTRY_PACKED_LENGTH = 20,
    ENTRY_LENGTH = 24,
    ENTRY_NAME_LENGTH = 28, /* and then those of two more texts */
    ENTRY_HEADER = 42,
    ENTRY_SIZE = 46,

    HEADER_NAME_LENGTH = 26, /* and then that of one more text */
    HEADER_SIZE = 30,

    STORED = 0,
    DEFLATED = 8
};

/* The most that is read and written for all files together. */
enum { MAX_BYTES = 8 << 20 };

typedef struct zip_archive {
    apn_flat flat;
    uint64_t start; /* what its offsets count from */
    uint64_t allowance;
} zip_archive;

static bool has_signature(apn_flat *flat, uint64_t at, uint64_t first, uint64_t second)
{
    return apn_flat_read(flat, at, 4) == ('P' | 'K' << 8 | first << 16 | second << 24);
}

/* A comment of up to 65,535 bytes may follow the archive's last record. 0 if there is none. */
static size_t find_end(apn_flat *flat)
{
    for (size_t back = END_SIZE; back < flat->size && back <= END_SIZE + UINT16_MAX; back++) {
        size_t at = flat->size - back;
        if (flat->bytes[at] == 'P' && has_signature(flat, at, 5, 6)) {
            return at;
        }
    }
    return 0;
}

static uint32_t checksum(const uint8_t *bytes, size_t length)
{
    uint32_t sum = UINT32_MAX;
    for (size_t i = 0; i < length; i++) {
        sum ^= bytes[i];
        for (int bit = 0; bit < 8; bit++) {
            sum = sum >> 1 ^ (sum & 1) * UINT32_C(0xedb88320);
        }
    }
    return ~sum;
}

/* Leaves the file without text unless that is whole. */
static apunn_status unpack(zip_archive *archive, uint64_t entry, apn_region *region,
                           apn_archived *file)
{
    apn_flat *flat = &archive->flat;
    uint64_t method = apn_flat_read(flat, entry + ENTRY_METHOD, 2);
    uint64_t packed = apn_flat_read(flat, entry + ENTRY_PACKED_LENGTH, 4);
    uint64_t length = apn_flat_read(flat, entry + ENTRY_LENGTH, 4);
    uint64_t header = archive->start + apn_flat_read(flat, entry + ENTRY_HEADER, 4);
    uint64_t data = header + HEADER_SIZE + apn_flat_read(flat, header + HEADER_NAME_LENGTH, 2) +
                    apn_flat_read(flat, header + HEADER_NAME_LENGTH + 2, 2);
    if (!has_signature(flat, header, 3, 4) || data + packed > flat->size ||
        APN_MAX(packed, length) > archive->allowance) {
        return APUNN_OK;
    }
    archive->allowance -= APN_MAX(packed, length);

    const uint8_t *bytes = flat->bytes + data;
    bool is_whole = method == STORED && packed == length;
    if (method == DEFLATED) {
        uint8_t *inflated = apn_region_alloc_raw(region, (size_t)length + 1, 1);
        if (!inflated) {
            return APUNN_ERROR_MEMORY;
        }
        is_whole = apn_inflate(bytes, (size_t)packed, inflated, (size_t)length);
        bytes = inflated;
    }

    if (is_whole &&
        checksum(bytes, (size_t)length) == apn_flat_read(flat, entry + ENTRY_CHECKSUM, 4)) {
        file->text = (const char *)bytes;
        file->length = (size_t)length;
    }
    return APUNN_OK;
}

apunn_status apn_unpack_archive(apn_flat bytes, apn_region *region,
                                apn_archived files[APN_MAX_ARCHIVED], int *count)
{
    zip_archive archive = {.flat = bytes, .allowance = MAX_BYTES};
    apn_flat *flat = &archive.flat;
    size_t end = find_end(flat);
    uint64_t listed = end ? apn_flat_read(flat, end + END_COUNT, 2) : 0;

    /* Offsets count from the start of the model or of the archive, as the writer chose. */
    uint64_t entry = end - apn_flat_read(flat, end + END_DIRECTORY_SIZE, 4);
    archive.start = entry - apn_flat_read(flat, end + END_DIRECTORY, 4);

    *count = 0;
    for (uint64_t i = 0; i < listed && i < APN_MAX_ARCHIVED; i++) {
        size_t name_length = (size_t)apn_flat_read(flat, entry + ENTRY_NAME_LENGTH, 2);
        if (!has_signature(flat, entry, 1, 2) || entry + ENTRY_SIZE + name_length > end) {
            break;
        }

        apn_archived *file = &files[*count];
        *file = (apn_archived){.name = {NULL, flat->bytes + entry + ENTRY_SIZE, name_length, 1}};
        APN_TRY(unpack(&archive, entry, region, file));
        *count += file->text != NULL;
        entry += ENTRY_SIZE + name_length + apn_flat_read(flat, entry + ENTRY_NAME_LENGTH + 2, 2) +
                 apn_flat_read(flat, entry + ENTRY_NAME_LENGTH + 4, 2);
    }
    return APUNN_OK;
}
