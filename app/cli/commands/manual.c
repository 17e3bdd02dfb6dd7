#include "cli/command_table.h"
#include "cli/commands.h"
#include "cli/model_flags.h"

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

static void print_options(const option *options) {
    for (const option *entry = options; entry && entry->name; entry++) {
        puts(".TP");
        if (entry->letter)
            printf("\\fB\\-%c\\fR, ", entry->letter);
        print_between("\\fB\\-\\-", entry->name, "\\fR");
        if (entry->value)
            print_between(" \\fI", entry->value, "\\fR");
        else
            for (const option_choice *choice = entry->choices; choice && choice->name; choice++)
                print_between(choice == entry->choices ? " " : "|", choice->name, "");
        print_between("\n\\&", entry->help, "\n");
    }
}

static void print_command(const char *command, const usage *syntax, const option *model_options) {
    print_between(".SS ", command, "\n");
    print_between("\\fBsamebits ", syntax->synopsis, "\\fR\n");
    print_between(".PP\n\\&", syntax->about, "\n");
    if (model_options)
        puts("It takes the flags under \\fBMODEL AND ENGINE\\fR.");
    print_options(syntax->options);
    print_options(syntax->shared_options);
    print_between(".PP\nExample:\n.RS 2\n.nf\n\\&", syntax->example, "\n.fi\n.RE\n");
}

int command_manual(char **argv) {
    const usage syntax = {
        .synopsis = "manual",
        .about = "Prints the man page, in roff.",
        .example = "samebits manual | man -l -",
    };
    arguments given;
    if (!options_parse(&syntax, argv, &given))
        return given.exit;

    printf(".TH SAMEBITS 1 \"\" \"samebits %s\" \"User Commands\"\n%s", sb_version(), introduction);
    puts(".SH COMMANDS");
    command_table_describe(print_command);
    puts(".SH MODEL AND ENGINE");
    model_flags unused = {0};
    model_option_table model_options = model_flags_options(&unused);
    print_options(model_options.entries);
    fputs(ending, stdout);
    return EXIT_OK;
}
