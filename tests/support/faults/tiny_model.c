/* Writes the protobuf of tiny_model.h. Names are single letters, so "xwb" lists three. */
#include "tests/support/faults/tiny_model.h"

#include <stdint.h>
#include <string.h>

typedef struct message {
    size_t size;
    uint8_t bytes[8192];
} message;

enum { FLOAT32 = 1, INT64 = 7 };

static void put_varint(message *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7) {
        out->bytes[out->size++] = (uint8_t)(value | 0x80);
    }
    out->bytes[out->size++] = (uint8_t)value;
}

static void put_number(message *out, int field, int64_t value)
{
    put_varint(out, (uint64_t)field << 3);
    put_varint(out, (uint64_t)value);
}

static void put_bytes(message *out, int field, const void *bytes, size_t size)
{
    put_varint(out, (uint64_t)field << 3 | 2);
    put_varint(out, size);
    memcpy(out->bytes + out->size, bytes, size);
    out->size += size;
}

static void put_message(message *out, int field, const message *inner)
{
    put_bytes(out, field, inner->bytes, inner->size);
}

/* `dims` ends with 0. Without values, the tensor gets weights of mixed signs. */
static void add_tensor(message *graph, const char *name, const int *dims, const float *values)
{
    message tensor = {0};
    size_t count = 1;
    for (; *dims; dims++) {
        put_number(&tensor, 1, *dims);
        count *= (size_t)*dims;
    }

    float weights[512];
    for (size_t i = 0; i < count; i++) {
        weights[i] = values ? values[i] : (float)((int)(i * 37 % 23) - 11) / 40;
    }

    put_number(&tensor, 2, FLOAT32);
    put_bytes(&tensor, 8, name, 1);
    put_bytes(&tensor, 9, weights, count * sizeof(float));
    put_message(graph, 5, &tensor);
}

/* `attributes` is like "group=8 pads=1111": each digit is one number. */
static void add_node(message *graph, const char *op, const char *inputs, const char *output,
                     const char *attributes)
{
    message node = {0};
    for (; *inputs; inputs++) {
        put_bytes(&node, 1, inputs, *inputs != '-');
    }
    put_bytes(&node, 2, output, 1);
    put_bytes(&node, 4, op, strlen(op));

    for (const char *at = attributes; *at; at += *at == ' ') {
        message attribute = {0};
        size_t length = strcspn(at, "=");
        put_bytes(&attribute, 1, at, length);
        int field = strcspn(at + length + 1, " ") > 1 ? 8 : 3;
        for (at += length + 1; *at && *at != ' '; at++) {
            put_number(&attribute, field, *at - '0');
        }
        put_message(&node, 5, &attribute);
    }
    put_message(graph, 1, &node);
}

/* `dims` ends with 0. */
static void declare(message *graph, int field, const char *name, int element, const int *dims)
{
    message value = {0}, type = {0}, tensor = {0}, shape = {0};
    put_number(&tensor, 1, element);
    for (; dims && *dims; dims++) {
        message dimension = {0};
        put_number(&dimension, 1, *dims);
        put_message(&shape, 1, &dimension);
    }
    if (dims) {
        put_message(&tensor, 2, &shape);
    }

    put_message(&type, 1, &tensor);
    put_bytes(&value, 1, name, 1);
    put_message(&value, 2, &type);
    put_message(graph, field, &value);
}

static void write_graph(message *graph)
{
    add_tensor(graph, "A", (int[]){8, 3, 3, 3, 0}, NULL);
    add_tensor(graph, "B", (int[]){8, 0}, NULL);
    add_tensor(graph, "C", (int[]){8, 1, 3, 3, 0}, NULL);
    add_tensor(graph, "D", (int[]){8, 16, 1, 1, 0}, NULL);
    add_tensor(graph, "E", (int[]){8, 5, 0}, NULL);
    add_tensor(graph, "I", (int[]){3, 0}, (float[]){6, 1, 3});
    add_tensor(graph, "S", (int[]){4, 0}, (float[]){1, 1, 0.5f, 0.5f});

    add_node(graph, "Conv", "xAB", "a", "pads=1111");
    add_node(graph, "Relu", "a", "b", "");
    add_node(graph, "Conv", "bC", "c", "pads=1111 group=8");
    add_node(graph, "Add", "bc", "d", "");
    add_node(graph, "Concat", "db", "e", "axis=1");
    add_node(graph, "MaxPool", "e", "f", "kernel_shape=22 strides=22");
    add_node(graph, "Conv", "fDB", "g", "");
    add_node(graph, "GlobalAveragePool", "g", "h", "");
    add_node(graph, "Flatten", "h", "i", "");
    add_node(graph, "Gemm", "iE", "j", "");
    add_node(graph, "Softmax", "j", "y", "");

    add_node(graph, "Cast", "I", "J", "to=7");
    add_node(graph, "Gather", "gJ", "o", "axis=1");
    add_node(graph, "Sin", "o", "k", "");
    add_node(graph, "Resize", "k-S", "l", "antialias=1");
    add_node(graph, "Shape", "l", "m", "");
    add_node(graph, "Reshape", "lm", "z", "");
    add_node(graph, "NonZero", "j", "n", "");
    add_node(graph, "Transpose", "n", "w", "");

    declare(graph, 11, "x", FLOAT32, (int[]){1, 3, 48, 64, 0});
    declare(graph, 12, "y", FLOAT32, NULL);
    declare(graph, 12, "z", FLOAT32, NULL);
    declare(graph, 12, "w", INT64, NULL);
}

const void *tiny_model(size_t *size)
{
    static message model;
    if (model.size == 0) {
        message graph = {0}, opset = {0};
        write_graph(&graph);
        put_number(&opset, 2, 18);
        put_number(&model, 1, 8);
        put_message(&model, 7, &graph);
        put_message(&model, 8, &opset);
    }

    *size = model.size;
    return model.bytes;
}
