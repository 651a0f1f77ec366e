#include "event/socket/socket_address.h"

enum { V6_GROUPS = 8, V4_IN_V6_AT = 12, PATH_AT = offsetof(struct sockaddr_un, sun_path) };

static void add_byte(struct peer_text *text, char byte)
{
    if (text->length < sizeof text->bytes)
        text->bytes[text->length++] = byte;
}

void peer_text_add(struct peer_text *text, const char *words)
{
    for (; *words; words++)
        add_byte(text, *words);
}

static void add_digits(struct peer_text *text, unsigned number, unsigned base)
{
    unsigned scale = 1;
    while (number / scale >= base)
        scale *= base;
    for (; scale > 0; scale /= base)
        add_byte(text, "0123456789abcdef"[number / scale % base]);
}

void peer_text_add_number(struct peer_text *text, unsigned number)
{
    add_digits(text, number, 10);
}

static void add_v4(struct peer_text *text, const uint8_t *bytes)
{
    for (size_t i = 0; i < sizeof(struct in_addr); i++) {
        peer_text_add(text, i > 0 ? "." : "");
        add_digits(text, bytes[i], 10);
    }
}

static unsigned group_at(const uint8_t *bytes, size_t index)
{
    return (unsigned)bytes[2 * index] << 8 | bytes[2 * index + 1];
}

struct groups {
    size_t start;
    size_t end;
};

/* What RFC 5952 has "::" stand for: the first of the longest runs of two or more zeros. */
static struct groups groups_to_omit(const uint8_t *bytes)
{
    struct groups longest = {V6_GROUPS, V6_GROUPS};
    for (size_t start = 0, end = 1; end <= V6_GROUPS; end++) {
        if (group_at(bytes, end - 1) != 0)
            start = end;
        else if (end - start > max_u64(longest.end - longest.start, 1))
            longest = (struct groups){start, end};
    }
    return longest;
}

static void add_groups(struct peer_text *text, const uint8_t *bytes, struct groups groups)
{
    for (size_t i = groups.start; i < groups.end; i++) {
        peer_text_add(text, i > groups.start ? ":" : "");
        add_digits(text, group_at(bytes, i), 16);
    }
}

static void add_v6(struct peer_text *text, const uint8_t *bytes)
{
    struct groups omitted = groups_to_omit(bytes);
    peer_text_add(text, "[");
    add_groups(text, bytes, (struct groups){0, omitted.start});
    peer_text_add(text, omitted.start < omitted.end ? "::" : "");
    add_groups(text, bytes, (struct groups){omitted.end, V6_GROUPS});
    peer_text_add(text, "]");
}

void peer_text_add_host(struct peer_text *text, const struct socket_address *address)
{
    if (address->family == AF_INET)
        add_v4(text, (const uint8_t *)&address->v4.sin_addr);
    else if (IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr))
        add_v4(text, address->v6.sin6_addr.s6_addr + V4_IN_V6_AT);
    else
        add_v6(text, address->v6.sin6_addr.s6_addr);
}

uint16_t socket_address_port(const struct socket_address *address)
{
    const void *port = address->family == AF_INET ? &address->v4.sin_port : &address->v6.sin6_port;
    return (uint16_t)group_at(port, 0);
}

bool socket_address_has_path(const struct socket_address *address)
{
    return address->length > PATH_AT;
}

void peer_text_add_path(struct peer_text *text, const struct socket_address *address)
{
    const char *path = address->named.sun_path;
    size_t length = min_u64(address->length, sizeof address->named) - PATH_AT;
    while (length > 1 && path[length - 1] == '\0')
        length--;
    bool is_abstract = path[0] == '\0';
    for (size_t i = 0; i < length && (is_abstract || path[i]); i++)
        add_byte(text, (char)(path[i] ? path[i] : '@'));
}
