/* Each pattern is the part of its format on which the standard and common validators agree. */
#include "grammar/schema/compiler.h"

#include "base/util.h"

#include <string.h>

#define FOURTH "(0[48]|[2468][048]|[13579][26])"
#define MONTH_AND_DAY                                                                              \
    "((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
#define DATE "(?!0000)(\\d{4}-" MONTH_AND_DAY "|(\\d\\d" FOURTH "|" FOURTH "00)-02-29)"
#define CLOCK "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME CLOCK ":[0-5]\\d(\\.\\d{1,9})?(Z|[+-]" CLOCK ")"

#define AMOUNT "\\d{1,6}"
#define SOME_OF(large, middle, small)                                                              \
    AMOUNT "(" large "(" AMOUNT middle "(" AMOUNT small ")?)?|" middle "(" AMOUNT small            \
           ")?|" small ")"
#define HOURS "T" SOME_OF("H", "M", "S")
#define DURATION "P(" SOME_OF("Y", "M", "D") "(" HOURS ")?|" HOURS "|" AMOUNT "W)"

#define HEX "[0-9a-fA-F]"
#define UUID(version, variant)                                                                     \
    HEX "{8}-" HEX "{4}-" version HEX "{3}-" variant HEX "{3}-" HEX "{12}"
#define VERSIONED_UUID(version) UUID(version, "[89abAB]")

#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define IPV4 OCTET "(\\." OCTET "){3}"
#define GROUP HEX "{1,4}"
/* "::" with at most 1 + `before` groups before it, and exactly `after` groups after it. */
#define GAP(before, after) "((" GROUP ":){0," before "}" GROUP ")?::(" GROUP ":){" after "}"
#define EARLY_GAP "::(" GROUP ":){5}|" GAP("0", "4") "|" GAP("1", "3")
#define LATE_GAP GAP("2", "2") "|" GAP("3", "1") "|" GAP("4", "0")
#define IPV6_HEAD "((" GROUP ":){6}|" EARLY_GAP "|" LATE_GAP ")"
#define IPV6                                                                                       \
    "(" IPV6_HEAD "(" GROUP ":" GROUP "|" IPV4 ")|" GAP("5", "0") GROUP "|" GAP("6", "0") ")"

#define LABEL "[A-Za-z0-9](-?[A-Za-z0-9])*"
#define LAST_LABEL "[A-Za-z](-?[A-Za-z0-9])*"
#define HOST "(" LABEL "\\.)*" LAST_LABEL
#define SHORT_LABELS "(?=([^.]{1,63}\\.)*[^.]{1,63}$)"
#define ATOM "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
#define EMAIL "(?=[^@]{1,64}@)" ATOM "(\\." ATOM ")*@" SHORT_LABELS "(" LABEL "\\.)+[A-Za-z]{2,}"

#define URI_TEXT(more) "([A-Za-z0-9._~!$&'()*+,;=:@" more "-]|%" HEX HEX ")"
#define PORT "(6553[0-5]|655[0-2]\\d|65[0-4]\\d\\d|6[0-4]\\d{3}|[1-5]\\d{4}|\\d{1,4})"
#define PATH "/" URI_TEXT("/") "*"
#define SERVER "[a-z][a-z0-9+.-]*://(" HOST "|" IPV4 "|\\[" IPV6 "\\])(:" PORT ")?"
#define OPAQUE "(mailto|urn|tel|data):" URI_TEXT("") URI_TEXT("/") "*"
#define QUERY_AND_FRAGMENT "(\\?" URI_TEXT("/?") "*)?(#" URI_TEXT("/?") "*)?"
#define URI "(" SERVER "(" PATH ")?|file://" PATH "|" OPAQUE ")" QUERY_AND_FRAGMENT
#define RELATIVE_URI "(?!//|[^/?#]*:)" URI_TEXT("/") "*" QUERY_AND_FRAGMENT

#define BASE64_OF(sextet) "(" sextet "{4})*(" sextet "[AQgw]==|" sextet "{2}[AEIMQUYcgkosw048]=)?"
#define BASE64 BASE64_OF("[A-Za-z0-9+/]")

#define IPV4_INTERFACE IPV4 "(/(3[0-2]|[12]?\\d))?"
#define IPV6_INTERFACE IPV6 "(/(12[0-8]|1[01]\\d|[1-9]?\\d))?"

#define NATURAL "(0|[1-9]\\d{0,19})"

#define WHOLE(pattern) "^(" pattern ")$"

static const struct {
    const char *name, *pattern;
    uint32_t max_length; /* 0: none */
} formats[] = {
    {"date-time", WHOLE(DATE "T" TIME), 0},
    {"date", WHOLE(DATE), 0},
    {"time", WHOLE(TIME), 0},
    {"duration", WHOLE(DURATION), 0},
    {"email", WHOLE(EMAIL), 254},
    {"name-email", WHOLE("[A-Za-z0-9_'-]+( [A-Za-z0-9_'-]+)* <" EMAIL ">|" EMAIL), 254},
    {"hostname", WHOLE(SHORT_LABELS HOST), 253},
    {"ipv4", WHOLE(IPV4), 0},
    {"ipv6", WHOLE(IPV6), 0},
    {"ipvanyaddress", WHOLE(IPV4 "|" IPV6), 0},
    {"ipv4interface", WHOLE(IPV4_INTERFACE), 0},
    {"ipv6interface", WHOLE(IPV6_INTERFACE), 0},
    {"ipvanyinterface", WHOLE(IPV4_INTERFACE "|" IPV6_INTERFACE), 0},
    {"uuid", WHOLE(UUID(HEX, HEX)), 0},
    {"uuid1", WHOLE(VERSIONED_UUID("1")), 0},
    {"uuid3", WHOLE(VERSIONED_UUID("3")), 0},
    {"uuid4", WHOLE(VERSIONED_UUID("4")), 0},
    {"uuid5", WHOLE(VERSIONED_UUID("5")), 0},
    {"uuid6", WHOLE(VERSIONED_UUID("6")), 0},
    {"uuid7", WHOLE(VERSIONED_UUID("7")), 0},
    {"uuid8", WHOLE(VERSIONED_UUID("8")), 0},
    {"uri", WHOLE(URI), 0},
    {"url", WHOLE(URI), 0},
    {"multi-host-uri", WHOLE(URI), 0},
    {"uri-reference", WHOLE(URI "|" RELATIVE_URI), 0},
    {"json-pointer", WHOLE("(/([^~/]|~[01])*)*"), 0},
    {"base64", WHOLE(BASE64), 0},
    {"byte", WHOLE(BASE64), 0},
    {"base64url", WHOLE(BASE64_OF("[A-Za-z0-9_-]")), 0},
    {"decimal", WHOLE("-?" NATURAL "(\\.\\d{1,20})?"), 0},
    {"fraction", WHOLE("-?" NATURAL "(\\.\\d{1,20}|/[1-9]\\d{0,19})?"), 0},
    {"binary", "", 0},
    {"password", "", 0},
    {"path", "", 0},
    {"file-path", "", 0},
    {"directory-path", "", 0},
};

const char *sb_format_pattern(const char *format, uint32_t *max_length) {
    for (size_t i = 0; i < SB_COUNT(formats); i++)
        if (strcmp(format, formats[i].name) == 0) {
            *max_length = formats[i].max_length ? formats[i].max_length : SB_NO_MAXIMUM;
            return formats[i].pattern;
        }
    return NULL;
}

bool sb_format_names_pattern(const char *format) {
    static const char *const names[] = {"base64url",   "cidrv4", "cidrv6",    "cuid", "cuid2",
                                        "e164",        "emoji",  "ends_with", "guid", "hex",
                                        "includes",    "ksuid",  "lowercase", "mac",  "nanoid",
                                        "starts_with", "ulid",   "uppercase", "xid",  NULL};
    static const char *const digest_endings[] = {"_hex", "_base64", "_base64url", NULL};
    const char *ending = strrchr(format, '_');
    return sb_is_among(format, names) || (ending && sb_is_among(ending, digest_endings));
}
