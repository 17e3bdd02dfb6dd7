/* Query strings and multipart uploads, in a shape that does not depend on who encoded them. */
#ifndef SB_PROXY_FORMS_H
#define SB_PROXY_FORMS_H

#include "json/json.h"

/* What stands for bytes that are not kept: {"bytes": N, "sha256": "..."}. NULL without memory. */
json_t *form_digest(const char *bytes, size_t length);

/* A query string or a URL-encoded form as an object of strings. A name that is repeated gets an
 * array, and what does not decode to UTF-8 stays encoded. NULL without memory. */
json_t *form_read_query(const char *text, size_t length);

/* An object's names, ended by NULL. NULL without memory. Release the list with sb_free(). */
const char **form_list_names(const json_t *object, bool sorted);

/* The reverse of form_read_query(), with the names sorted. */
void form_write_query(sb_buffer *out, const json_t *fields);

/* A multipart/form-data body in the same shape, with a digest and a "filename" for each file. NULL
 * if it is malformed. */
json_t *form_read_multipart(const char *content_type, const char *body, size_t length);

#endif
