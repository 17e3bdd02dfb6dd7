#include "cli/help.h"

#include <stdio.h>
#include <string.h>

enum { PAGE_WIDTH = 80, HELP_COLUMN = 28 };

void help_print_escaped(const char *text, const help_escapes escapes) {
    for (const unsigned char *next = (const unsigned char *)text; *next; next++) {
        if (*next < 128 && escapes[*next])
            fputs(escapes[*next], stdout);
        else
            putchar(*next);
    }
}

/* The cursor is already at `indent`. */
static void print_wrapped(const char *text, int indent) {
    int column = indent;
    while (*text) {
        size_t limits = *text == '[' ? strcspn(text, "]") : 0; /* they stay on one line */
        int word = (int)(limits + strcspn(text + limits, " "));
        if (column > indent && column + 1 + word > PAGE_WIDTH)
            column = printf("\n%*s", indent, "") - 1;
        column += printf("%s%.*s", column > indent ? " " : "", word, text);
        text += word;
        text += strspn(text, " ");
    }
    putchar('\n');
}

static void print_option(const option *entry) {
    int column = printf("  ");
    if (entry->letter)
        column += printf("-%c, ", entry->letter);
    column += printf("--%s%s%s", entry->name, entry->flag ? "" : " ",
                     entry->value ? entry->value : option_choice_names(entry, "|").text);
    if (column + 2 > HELP_COLUMN) {
        putchar('\n');
        column = 0;
    }
    printf("%*s", HELP_COLUMN - column, "");
    print_wrapped(option_help(entry).text, HELP_COLUMN);
}

void help_print(const usage *syntax) {
    printf("Usage: samebits %s\n\n", syntax->synopsis);
    print_wrapped(syntax->about, 0);
    option_list options = usage_options(syntax);
    for (size_t i = 0; options.entries[i].name; i++) {
        if (i == 0 || i == options.own_count)
            puts(i == options.own_count ? "\nModel and engine:" : "\nOptions:");
        print_option(&options.entries[i]);
    }
    printf("\nExample:\n");
    for (const char *line = syntax->example; *line;) {
        size_t length = strcspn(line, "\n");
        printf("  %.*s\n", (int)length, line);
        line += length + (line[length] == '\n');
    }
}
