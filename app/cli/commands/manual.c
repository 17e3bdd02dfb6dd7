#include "cli/commands.h"
#include "cli/help.h"

#include <stdio.h>

/* Unescaped, these may be typeset as characters that a shell does not know. */
static const help_escapes in_roff = {
    ['\\'] = "\\e",  ['-'] = "\\-",   ['\''] = "\\(aq", ['`'] = "\\(ga",
    ['"'] = "\\(dq", ['~'] = "\\(ti", ['^'] = "\\(ha",  ['\n'] = "\n\\&",
};

static const char introduction[] =
    ".nh\n.ad l\n"
    ".SH NAME\n"
    "samebits \\- run language models, with the same bits under any load and on any machine\n"
    ".SH SYNOPSIS\n"
    "\\fBsamebits\\fR \\fICOMMAND\\fR [\\fIOPTIONS\\fR]\n.br\n"
    "\\fBsamebits\\fR [\\fICOMMAND\\fR] \\fB\\-\\-help\\fR\n.br\n"
    "\\fBsamebits \\-\\-version\\fR\n"
    ".SH DESCRIPTION\n"
    "samebits is an inference engine and OpenAI\\-compatible server whose answers do not depend\n"
    "on the batch, the threads or the CPU.\n"
    "It also measures, explains and works around the drift of other endpoints.\n"
    "Results go to stdout; notes, errors and progress go to stderr.\n";

static const char ending[] =
    ".SH ENVIRONMENT\n"
    ".TP\n.BR HF_HOME \", \" HF_HUB_CACHE\nwhere downloaded models are kept\n"
    ".TP\n.BR HF_ENDPOINT \", \" HF_TOKEN\nthe hub to download from, and the token for it\n"
    ".TP\n.B HF_HUB_OFFLINE\nset to 1, only cached models are used\n"
    ".TP\n.B OPENAI_API_KEY\nthe key for OpenAI's API or OPENAI_BASE_URL; any other URL needs "
    "\\-\\-api\\-key\\-env\n"
    ".TP\n.B SAMEBITS_API_KEY\nthe key that \\fBserve\\fR asks of its clients; it may not be "
    "empty\n"
    ".TP\n.B SAMEBITS_LINK_TARGETS\nfolders, between colons, that a model's files may link into\n"
    ".SH EXIT STATUS\n"
    ".TP\n.B 0\nsuccess\n"
    ".TP\n.B 1\na check found a difference\n"
    ".TP\n.B 2\nbad usage or input\n"
    ".TP\n.B 3\nany other failure\n"
    ".SH SEE ALSO\n"
    "The full manual is installed in \\fIshare/doc/samebits\\fR; start with \\fIREADME.md\\fR.\n";

static void print_between(const char *before, const char *text, const char *after) {
    fputs(before, stdout);
    help_print_escaped(text, in_roff);
    fputs(after, stdout);
}

static void print_option(const option *entry) {
    puts(".TP");
    if (entry->letter)
        printf("\\fB\\-%c\\fR, ", entry->letter);
    print_between("\\fB\\-\\-", entry->name, "\\fR");
    if (entry->value)
        print_between(" \\fI", entry->value, "\\fR");
    else if (entry->choices)
        print_between(" ", option_choice_names(entry, "|").text, "");
    print_between("\n\\&", option_help(entry).text, "\n");
}

static void print_command(const usage *syntax) {
    print_between(".SS ", syntax->name, "\n");
    print_between("\\fBsamebits ", syntax->synopsis, "\\fR\n");
    print_between(".PP\n\\&", syntax->about, "\n");
    if (syntax->model)
        puts("It takes the flags under \\fBMODEL AND ENGINE\\fR.");
    option_list options = usage_options(syntax);
    for (size_t i = 0; i < options.own_count; i++)
        print_option(&options.entries[i]);
    print_between(".PP\nExample:\n.RS 2\n.nf\n\\&", syntax->example, "\n.fi\n.RE\n");
}

static int run(const arguments *given) {
    (void)given;
    printf(".TH SAMEBITS 1 \"\" \"samebits %s\" \"User Commands\"\n%s", sb_version(), introduction);
    puts(".SH COMMANDS");
    for (const usage *const *each = command_table; *each; each++)
        print_command(*each);
    puts(".SH MODEL AND ENGINE");
    option_list model_flags = usage_options(&(usage){.model = &(model_settings){0}});
    for (const option *entry = model_flags.entries; entry->name; entry++)
        print_option(entry);
    fputs(ending, stdout);
    return EXIT_OK;
}

const usage manual_usage = {
    .name = "manual",
    .summary = "Print the man page",
    .synopsis = "manual",
    .about = "Prints the man page, in roff.",
    .example = "samebits manual | man -l -",
    .run = run,
};
