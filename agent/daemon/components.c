/* SPDX-License-Identifier: MIT */
#include "daemon/components.h"

#include <errno.h>
#include <stdio.h>

#include "base/text.h"

static const struct component_rule default_rule = {"*", "*\\"};

int component_rules_add(const char *name, const char *pattern, void *target, struct error *error) {
    struct component_rules *rules = target;
    const char *star = strchr(pattern, '*');

    if (!*pattern || !text_is_valid(name, strlen(name)))
        return error_set(error, -EINVAL, "expected NAME = part of a path, or the start of a function's name");
    if (star != strrchr(pattern, '*') || strchr(name, '*') != strrchr(name, '*'))
        return error_set(error, -EINVAL, "a name or pattern may have only one '*'");
    if (star && star[1] && !strchr("/\\:", star[1]))
        return error_set(error, -EINVAL,
                         "'*' runs to the end of a folder, namespace or class: no text may follow it");
    if (!star && strchr(name, '*'))
        return error_set(error, -EINVAL, "the name has a '*' but the pattern has none");
    if (rules->size == MAX_COMPONENT_RULES)
        return error_set(error, -E2BIG, "there can be at most %d rules", MAX_COMPONENT_RULES);
    rules->items[rules->size++] = (struct component_rule){name, pattern};
    return 0;
}

/* Does `text` start with the rule's pattern? */
static bool match_at(const struct component_rule *rule, const char *text, char ret[COMPONENT_BYTES]) {
    size_t before = strcspn(rule->pattern, "*"), name_before = strcspn(rule->name, "*"), size = 0;
    char name[2 * COMPONENT_BYTES];

    if (strncmp(text, rule->pattern, before) != 0)
        return false;
    text += before;
    if (rule->pattern[before]) {
        size = strcspn(text, "/\\:");
        if (size == 0 || !skip_prefix(text + size, rule->pattern + before + 1))
            return false;
    }

    if (rule->name[name_before])
        snprintf(name, sizeof(name), "%.*s%.*s%s", (int)name_before, rule->name, (int)size, text,
                 rule->name + name_before + 1);
    else
        snprintf(name, sizeof(name), "%s", rule->name);

    /* Cut between characters. */
    for (size = strnlen(name, COMPONENT_BYTES - 1); !text_is_valid(name, size);)
        size--;
    *(char *)mempcpy(ret, name, size) = '\0';
    return true;
}

static bool match(const struct component_rule *rule, const char *function, const char *file,
                  char ret[COMPONENT_BYTES]) {
    if (!strchr(rule->pattern, '/'))
        return match_at(rule, function, ret);
    for (; *file; file++)
        if (match_at(rule, file, ret))
            return true;
    return false;
}

bool component_of(const struct component_rules *rules, const char *function, const char *file,
                  char ret[COMPONENT_BYTES]) {
    if (rules->size == 0)
        return match(&default_rule, function, file, ret);
    for (size_t i = 0; i < rules->size; i++)
        if (match(&rules->items[i], function, file, ret))
            return true;
    return false;
}
