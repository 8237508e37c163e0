/* Naming the files that people give in place of an ONNX model, each with the way forward. */
#include "onnx/importer.h"

typedef struct file_kind {
    size_t offset;
    const char *signature; /* the bytes at the offset */
    const char *mark;      /* text that it holds somewhere, or NULL */
    const char *name;
    const char *advice;
} file_kind;

static const char from_torch[] =
    "export the network with torch.onnx.export, or for YOLO with \"yolo export format=onnx\"";
static const char from_tensorflow[] = "convert it with tf2onnx";
static const char from_keras[] = "export it with model.export(path, format=\"onnx\")";
static const char from_source[] = "use the ONNX file that it was made from, or export one";
static const char from_weights[] =
    "look for an ONNX export beside it, or make one with \"optimum-cli export onnx\"";
static const char unpack[] = "unpack it, and give the .onnx file inside";
static const char download[] =
    "download the file itself, by the page's \"raw\" or \"download\" link";
static const char swapped[] = "give the .onnx file as the model, and this as its input";

/* The first that fits counts. */
static const file_kind kinds[] = {
    {0, "version https://git-lfs", NULL, "a Git LFS pointer to one",
     "fetch it with \"git lfs pull\""},
    {0, "/annex/objects/", NULL, "a git-annex pointer to one", "fetch it with \"git annex get\""},
    {4, "ORTM", NULL, "a model in onnxruntime's own .ort format", from_source},
    {4, "ET12", NULL, "an ExecuTorch program", from_source},
    {0, "PK\3\4", "/data.pkl", "a PyTorch file", from_torch},
    {0, "PK\3\4", "model.weights.h5", "a Keras model", from_keras},
    {0, "PK\3\4", NULL, "a zip archive", unpack},
    {0, "\x80\2\x8a\nl\xfc\x9c", NULL, "a PyTorch file", from_torch},
    {0, "\x80\2", NULL, "a Python pickle, such as a PyTorch file", from_torch},
    {0, "\x80\3", NULL, "a Python pickle, such as a PyTorch file", from_torch},
    {0, "\x80\4", NULL, "a Python pickle, such as a PyTorch file", from_torch},
    {0, "\x80\5", NULL, "a Python pickle, such as a PyTorch file", from_torch},
    {0, "\x89HDF", NULL, "an HDF5 file, such as a Keras model", from_keras},
    {8, "{", "\"data_offsets\"", "a safetensors file, which has weights but no graph",
     from_weights},
    {0, "GGUF", NULL, "a GGUF file", from_weights},
    {0, "7767517", NULL, "an ncnn model", from_source},
    {0, "RKNN", NULL, "an RKNN model", from_source},
    {0, "\x1f\x8b", NULL, "a gzip archive", unpack},
    {0, "BZh", NULL, "a bzip2 archive", unpack},
    {1, "7zXZ", NULL, "an xz archive", unpack},
    {0, "\x28\xb5\x2f\xfd", NULL, "a zstd archive", unpack},
    {0, "7z\xbc\xaf", NULL, "a 7-Zip archive", unpack},
    {0, "Rar!", NULL, "a RAR archive", unpack},
    {257, "ustar", NULL, "a tar archive", unpack},
    {0, "\x89PNG", NULL, "a PNG picture", swapped},
    {0, "\xff\xd8\xff", NULL, "a JPEG picture", swapped},
    {0, "\x93NUMPY", NULL, "a NumPy array", swapped},
    {0, "\x08\1\x12", "serving_default", "a TensorFlow SavedModel", from_tensorflow},
    {0, "\n", "\x12\x0bPlaceholder", "a TensorFlow graph", from_tensorflow},
    {0, "\n",
     "\x12\x0b"
     "Convolution",
     "a Caffe model", from_source},
};

/* The same for text, which may start with a byte order mark and with spaces. */
static const file_kind text_kinds[] = {
    {0, "<?xml", "<layers>", "an OpenVINO model", from_source},
    {0, "<net ", "<layers>", "an OpenVINO model", from_source},
    {0, "<?xml", "<Error>", "a server's error message", download},
    {0, "<", NULL, "an HTML page", download},
    {0, "{", NULL, "a JSON file",
     "give the .onnx file, or download it again if this is a server's reply"},
};

static const file_kind *find_kind(const file_kind *kind, size_t count, const char *bytes,
                                  size_t size)
{
    for (; count > 0; count--, kind++) {
        size_t length = strlen(kind->signature);
        if (size >= kind->offset + length &&
            memcmp(bytes + kind->offset, kind->signature, length) == 0 &&
            (!kind->mark || memmem(bytes, size, kind->mark, strlen(kind->mark)))) {
            return kind;
        }
    }
    return NULL;
}

static size_t leading_space(const char *bytes, size_t size)
{
    size_t length = size >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    while (length < size && bytes[length] && strchr(" \t\r\n", bytes[length])) {
        length++;
    }
    return length;
}

apunn_status apn_refuse_other_file(const void *bytes, size_t size, const char *cause)
{
    const char *start = bytes;
    const file_kind *kind = find_kind(kinds, APN_COUNT(kinds), start, size);

    /* Text has no zero bytes. */
    size_t space = leading_space(start, size);
    if (!kind && !memchr(start, 0, APN_MIN(size, 1024))) {
        kind = find_kind(text_kinds, APN_COUNT(text_kinds), start + space, size - space);
    }

    if (!kind) {
        return apn_fail(APUNN_ERROR_FORMAT, "not an ONNX model%s", cause);
    }
    return apn_fail(APUNN_ERROR_FORMAT, "not an ONNX model, but %s: %s", kind->name, kind->advice);
}
